/* A refusal does not end the translation, since a file may have functions that no node uses. */
#include "frontend/c/clang/translate.h"

#include <string.h>

#include "ir/diagnostic.h"
#include "ir/ops/libm.h"

enum { DEEPEST_SYNTAX = 500, MOST_VARIABLES = 1000 };

typedef struct {
    CXCursor at; /* what is being translated, and blamed */
    int depth;
    Cursors variables;
    const Syntax *refusal; /* the first */
} Translator;

static const Syntax *translate(Translator *t, CXCursor cursor);

static Syntax *make(const Translator *t, SyntaxKind kind, Element element, const char *text)
{
    const char *place = place_at(clang_getCursorLocation(t->at));
    return arena_copy(permanent, &(Syntax){kind, element, .text = text, .place = place}, 1,
                      sizeof(Syntax));
}

static Syntax *with(Syntax *syntax, const Syntax *part)
{
    PUSH(permanent, syntax->parts, syntax->n_parts, part);
    return syntax;
}

static Syntax *with_children(Translator *t, Syntax *syntax, Cursors children)
{
    for (int i = 0; i < children.count; i++)
        with(syntax, translate(t, children.items[i]));
    return syntax;
}

static Syntax *statement(const Translator *t, SyntaxKind kind)
{
    return make(t, kind, NO_VALUE, NULL);
}

static const Syntax *refuse(Translator *t, const char *what)
{
    if (!t->refusal)
        t->refusal = make(t, SYNTAX_REFUSED, NO_VALUE, format("a C operator cannot use %s", what));
    return t->refusal;
}

static const Syntax *refuse_type(Translator *t, CXType type)
{
    return refuse(t, format("the type %s" NOTE "its values may be float, double, int, long or bool",
                            quoted(text_of(clang_getTypeSpelling(type)))));
}

static const Syntax *convert(const Translator *t, const Syntax *value, Element element)
{
    return with(make(t, SYNTAX_CONVERT, element, NULL), value);
}

static const Syntax *choice(const Translator *t, const Syntax *condition, const Syntax *then,
                            const Syntax *otherwise)
{
    return with(with(with(make(t, SYNTAX_CHOICE, then->element, NULL), condition), then),
                otherwise);
}

/* ---- Variables ---- */

static Syntax *variable(const Translator *t, int slot)
{
    CXCursor declaration = t->variables.items[slot];
    Syntax *syntax = make(t, SYNTAX_VARIABLE, element_of(clang_getCursorType(declaration)),
                          name_of(declaration));
    syntax->slot = slot;
    return syntax;
}

static Syntax *assignment(const Translator *t, SyntaxKind kind, const Syntax *target)
{
    Syntax *syntax = make(t, kind, target->element, target->text);
    syntax->slot = target->slot;
    return syntax;
}

static const Syntax *declare(Translator *t, CXCursor declaration)
{
    CXType type = clang_getCursorType(declaration);
    if (element_of(type) == NO_VALUE)
        return refuse_type(t, type);
    if (t->variables.count == MOST_VARIABLES)
        return refuse(t, format("more than %d variables in one function", MOST_VARIABLES));
    PUSH(permanent, t->variables.items, t->variables.count, declaration);
    const Syntax *declared = variable(t, t->variables.count - 1);
    if (declaration.kind == CXCursor_ParmDecl)
        return declared;
    Syntax *syntax = assignment(t, SYNTAX_ASSIGN, declared);
    CXCursor value = clang_Cursor_getVarDeclInitializer(declaration);
    return clang_Cursor_isNull(value) ? syntax : with(syntax, translate(t, value));
}

static const Syntax *reference(Translator *t, Element element)
{
    CXCursor declaration = clang_getCursorReferenced(t->at);
    for (int slot = 0; slot < t->variables.count; slot++)
        if (clang_equalCursors(t->variables.items[slot], declaration))
            return variable(t, slot);
    const char *value = constant_of(t->at);
    return value ? make(t, SYNTAX_NUMBER, element, value)
                 : refuse(t, format("%s, which is neither local nor a constant" NOTE
                                    "declare it const, or pass it as an argument",
                                    quoted(name_of(declaration))));
}

/* ---- Expressions ---- */

/* As `target = target SYMBOL value`, which C has worked out in the value's type. */
static const Syntax *update(const Translator *t, SyntaxKind kind, const Syntax *target,
                            const char *symbol, const Syntax *value)
{
    bool shifts = *symbol == '<' || *symbol == '>';
    Element element = shifts ? target->element : value->element;
    Syntax *result = with(make(t, SYNTAX_OPERATOR, element, symbol), convert(t, target, element));
    return with(assignment(t, kind, target), with(result, value));
}

static const Syntax *unary(Translator *t, Element element, CXCursor operand)
{
    enum CXUnaryOperatorKind kind = clang_getCursorUnaryOperatorKind(t->at);
    const char *symbol = text_of(clang_getUnaryOperatorKindSpelling(kind));
    if (kind == CXUnaryOperator_Deref)
        return refuse(t, "a pointer");
    const Syntax *value = translate(t, operand);
    switch (kind) {
    case CXUnaryOperator_PreInc:
    case CXUnaryOperator_PreDec:
    case CXUnaryOperator_PostInc:
    case CXUnaryOperator_PostDec: {
        bool after = kind == CXUnaryOperator_PostInc || kind == CXUnaryOperator_PostDec;
        const Syntax *one = make(t, SYNTAX_NUMBER, element == BOOL ? I32 : element, "1");
        return update(t, after ? SYNTAX_ASSIGN_AFTER : SYNTAX_ASSIGN, value, symbol + 1, one);
    }
    case CXUnaryOperator_Plus:
        return convert(t, value, element);
    case CXUnaryOperator_LNot:
        return with(make(t, SYNTAX_OPERATOR, element, symbol), convert(t, value, BOOL));
    case CXUnaryOperator_Minus:
    case CXUnaryOperator_Not:
        return with(make(t, SYNTAX_OPERATOR, element, symbol), value);
    default:
        return refuse(t, quoted(symbol));
    }
}

static const Syntax *binary(Translator *t, Element element, Cursors operands)
{
    enum CXBinaryOperatorKind kind = clang_getCursorBinaryOperatorKind(t->at);
    const char *symbol = text_of(clang_getBinaryOperatorKindSpelling(kind));
    const Syntax *left = translate(t, operands.items[0]), *right = translate(t, operands.items[1]);
    if (t->at.kind == CXCursor_CompoundAssignOperator)
        return update(t, SYNTAX_ASSIGN, left, format("%.*s", (int)strlen(symbol) - 1, symbol),
                      right);
    switch (kind) {
    case CXBinaryOperator_Assign:
        return with(assignment(t, SYNTAX_ASSIGN, left), right);
    case CXBinaryOperator_Comma:
        return with(with(make(t, SYNTAX_SEQUENCE, element, NULL), left), right);
    case CXBinaryOperator_LAnd:
        right = convert(t, right, BOOL);
        return convert(t, choice(t, left, right, make(t, SYNTAX_NUMBER, BOOL, "0")), element);
    case CXBinaryOperator_LOr:
        right = convert(t, right, BOOL);
        return convert(t, choice(t, left, make(t, SYNTAX_NUMBER, BOOL, "1"), right), element);
    default:
        return with(with(make(t, SYNTAX_OPERATOR, element, symbol), left), right);
    }
}

static const Syntax *call(Translator *t, Element element, Cursors children)
{
    static const char builtin[] = "__builtin_"; /* what the macros of math.h stand for */
    CXCursor callee = clang_getCursorReferenced(t->at);
    if (callee.kind != CXCursor_FunctionDecl)
        return refuse(t, "a pointer to a function");
    const char *name = name_of(callee);
    bool is_builtin = strncmp(name, builtin, strlen(builtin)) == 0;
    const char *value = is_builtin ? constant_of(t->at) : NULL;
    if (value && element != NO_VALUE)
        return make(t, SYNTAX_NUMBER, element, value);
    name += is_builtin ? strlen(builtin) : 0;
    CXSourceLocation declared = clang_getCursorLocation(clang_getCanonicalCursor(callee));
    if ((is_builtin || clang_Location_isInSystemHeader(declared)) && !math_function(name))
        return refuse(t, format("the library's %s" NOTE "it may call %s", quoted(name),
                                math_function_names()));
    if (element == NO_VALUE)
        return refuse(t, format("%s, which returns no number", quoted(name)));
    Cursors arguments = {children.count - 1, children.items + 1};
    return with_children(t, make(t, SYNTAX_CALL, element, name), arguments);
}

static const char *describe_refused(CXCursor cursor)
{
    switch (cursor.kind) {
    case CXCursor_ArraySubscriptExpr:
        return "an array";
    case CXCursor_MemberRefExpr:
        return "a member of a struct or a union";
    case CXCursor_SwitchStmt:
        return "a switch; write it with if and else";
    case CXCursor_GotoStmt:
    case CXCursor_IndirectGotoStmt:
    case CXCursor_LabelStmt:
        return "goto or a label";
    case CXCursor_GCCAsmStmt:
        return "assembly";
    case CXCursor_StmtExpr:
        return "a statement inside an expression";
    case CXCursor_InitListExpr:
    case CXCursor_CompoundLiteralExpr:
        return "a list in braces";
    default:
        return clang_isExpression(cursor.kind) ? "this kind of expression" : "this statement";
    }
}

static const Syntax *expression(Translator *t, Element element, Cursors children)
{
    switch (t->at.kind) {
    case CXCursor_IntegerLiteral:
    case CXCursor_FloatingLiteral:
    case CXCursor_CharacterLiteral:
    case CXCursor_CXXBoolLiteralExpr: /* C23's true and false too */
        return make(t, SYNTAX_NUMBER, element, constant_of(t->at));
    case CXCursor_DeclRefExpr:
        return reference(t, element);
    case CXCursor_ParenExpr:
        return translate(t, children.items[0]);
    case CXCursor_UnexposedExpr: /* with one child, an implicit conversion */
        return children.count == 1 ? convert(t, translate(t, children.items[0]), element)
                                   : refuse(t, describe_refused(t->at));
    case CXCursor_CStyleCastExpr:
        return convert(t, translate(t, children.items[children.count - 1]), element);
    case CXCursor_UnaryOperator:
        return unary(t, element, children.items[0]);
    case CXCursor_BinaryOperator:
    case CXCursor_CompoundAssignOperator:
        return binary(t, element, children);
    case CXCursor_ConditionalOperator:
        return with_children(t, make(t, SYNTAX_CHOICE, element, NULL), children);
    case CXCursor_CallExpr:
        return call(t, element, children);
    default:
        return refuse(t, describe_refused(t->at));
    }
}

/* Clang works a constant out in C's own types, so 1 - 0.999999 keeps its digits. */
static const Syntax *folded(const Translator *t, const Syntax *syntax)
{
    bool constant = syntax->kind == SYNTAX_OPERATOR || syntax->kind == SYNTAX_CONVERT;
    for (int i = 0; i < syntax->n_parts; i++)
        constant &= syntax->parts[i]->kind == SYNTAX_NUMBER;
    const char *value = constant && syntax->element != NO_VALUE ? constant_of(t->at) : NULL;
    return value ? make(t, SYNTAX_NUMBER, syntax->element, value) : syntax;
}

/* ---- Statements ---- */

static const Syntax *break_unless(Translator *t, CXCursor condition)
{
    if (clang_Cursor_isNull(condition))
        return statement(t, SYNTAX_SEQUENCE);
    const Syntax *test = translate(t, condition);
    return choice(t, test, statement(t, SYNTAX_SEQUENCE), statement(t, SYNTAX_BREAK));
}

static const Syntax *loop(Translator *t, CXCursor condition, CXCursor step, CXCursor body)
{
    Syntax *round = with(statement(t, SYNTAX_SEQUENCE), break_unless(t, condition));
    const Syntax *next = translate(t, step);
    return with(with(statement(t, SYNTAX_LOOP), with(round, translate(t, body))), next);
}

static const Syntax *for_loop(Translator *t)
{
    CXCursor parts[4];
    if (!split_for(t->at, parts))
        return refuse(t, "a for that comes from a macro and lacks one of its three parts");
    Syntax *whole = with(statement(t, SYNTAX_SEQUENCE), translate(t, parts[0]));
    return with(whole, loop(t, parts[1], parts[2], parts[3]));
}

static const Syntax *other_than_expression(Translator *t, Cursors children)
{
    switch (t->at.kind) {
    case CXCursor_CompoundStmt:
    case CXCursor_DeclStmt:
    case CXCursor_NullStmt:
        return with_children(t, statement(t, SYNTAX_SEQUENCE), children);
    case CXCursor_ParmDecl:
    case CXCursor_VarDecl: /* a static one is judged where it is read */
        return clang_Cursor_hasVarDeclGlobalStorage(t->at) == 1 ? statement(t, SYNTAX_SEQUENCE)
                                                                : declare(t, t->at);
    case CXCursor_IfStmt: {
        Syntax *syntax = with_children(t, statement(t, SYNTAX_CHOICE), children);
        return children.count == 3 ? syntax : with(syntax, statement(t, SYNTAX_SEQUENCE));
    }
    case CXCursor_ForStmt:
        return for_loop(t);
    case CXCursor_WhileStmt:
        return loop(t, children.items[0], clang_getNullCursor(), children.items[1]);
    case CXCursor_DoStmt: {
        Syntax *syntax = with(statement(t, SYNTAX_LOOP), translate(t, children.items[0]));
        return with(syntax, break_unless(t, children.items[1]));
    }
    case CXCursor_BreakStmt:
        return statement(t, SYNTAX_BREAK);
    case CXCursor_ContinueStmt:
        return statement(t, SYNTAX_CONTINUE);
    case CXCursor_ReturnStmt:
        return children.count ? with_children(t, statement(t, SYNTAX_RETURN), children)
                              : refuse(t, "a return with no value");
    default:
        return clang_isDeclaration(t->at.kind) ? statement(t, SYNTAX_SEQUENCE)
                                               : refuse(t, describe_refused(t->at));
    }
}

static const Syntax *translate_here(Translator *t)
{
    if (t->depth > DEEPEST_SYNTAX)
        return refuse(t, format("code that is nested more than %d deep", DEEPEST_SYNTAX));
    if (!clang_isExpression(t->at.kind))
        return other_than_expression(t, children_of(t->at));
    CXType type = clang_getCursorType(t->at);
    if (element_of(type) == NO_VALUE && type.kind != CXType_Void)
        return refuse_type(t, type);
    return folded(t, expression(t, element_of(type), children_of(t->at)));
}

static const Syntax *translate(Translator *t, CXCursor cursor)
{
    if (t->refusal || clang_Cursor_isNull(cursor))
        return statement(t, SYNTAX_SEQUENCE);
    CXCursor outer = t->at;
    t->at = cursor;
    t->depth++;
    const Syntax *syntax = translate_here(t);
    t->depth--;
    t->at = outer;
    return syntax;
}

const Syntax *translate_function(CXCursor function)
{
    Translator t = {.at = function};
    CXType result = clang_getCursorResultType(function);
    bool is_static = clang_getCursorLinkage(function) == CXLinkage_Internal;
    Syntax *syntax = make(&t, is_static ? SYNTAX_STATIC_FUNCTION : SYNTAX_FUNCTION,
                          element_of(result), name_of(function));
    if (syntax->element == NO_VALUE)
        refuse_type(&t, result);
    if (clang_Cursor_isVariadic(function))
        refuse(&t, "a variable number of arguments");
    for (int i = 0; i < clang_Cursor_getNumArguments(function); i++)
        with(syntax, translate(&t, clang_Cursor_getArgument(function, (unsigned)i)));

    Cursors children = children_of(function);
    Syntax *body =
        with(statement(&t, SYNTAX_SEQUENCE), translate(&t, children.items[children.count - 1]));
    with(body, make(&t, SYNTAX_REFUSED, NO_VALUE,
                    format("%s can reach its end without a return", quoted(syntax->text))));
    syntax->slot = t.variables.count;
    return with(syntax, t.refusal ? t.refusal : body);
}

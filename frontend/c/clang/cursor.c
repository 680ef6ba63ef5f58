/* Questions about libclang's cursors. */
#include <string.h>

#include "frontend/c/clang/translate.h"
#include "ir/diagnostic.h"

static enum CXChildVisitResult add_child(CXCursor child, CXCursor parent, CXClientData data)
{
    Cursors *cursors = data;
    PUSH(permanent, cursors->items, cursors->count, child);
    return CXChildVisit_Continue;
}

Cursors children_of(CXCursor cursor)
{
    Cursors cursors = {0};
    clang_visitChildren(cursor, add_child, &cursors);
    return cursors;
}

const char *text_of(CXString string)
{
    const char *text = clang_getCString(string);
    text = format("%s", text ? text : "");
    clang_disposeString(string);
    return text;
}

const char *name_of(CXCursor cursor)
{
    return text_of(clang_getCursorSpelling(cursor));
}

const char *place_at(CXSourceLocation location)
{
    CXFile file;
    unsigned line, column;
    clang_getFileLocation(location, &file, &line, &column, NULL);
    return format("%s:%u:%u", printable(text_of(clang_getFileName(file))), line, column);
}

Element element_of(CXType type)
{
    switch (clang_getCanonicalType(type).kind) {
    case CXType_Float:
    case CXType_Double:
        return F32;
    case CXType_Int:
        return I32;
    case CXType_Long:
    case CXType_LongLong:
        return I64;
    case CXType_Bool:
        return BOOL;
    default:
        return NO_VALUE;
    }
}

const char *constant_of(CXCursor cursor)
{
    CXEvalResult result = clang_Cursor_Evaluate(cursor);
    if (!result)
        return NULL;
    CXEvalResultKind kind = clang_EvalResult_getKind(result);
    const char *text = kind == CXEval_Float ? format("%a", clang_EvalResult_getAsDouble(result))
                       : kind == CXEval_Int ? format("%lld", clang_EvalResult_getAsLongLong(result))
                                            : NULL;
    clang_EvalResult_dispose(result);
    return text;
}

/* libclang leaves out the parts that are missing, so only the tokens tell which those are. */
static int find_written_parts(CXCursor loop, bool written[3])
{
    CXTranslationUnit unit = clang_Cursor_getTranslationUnit(loop);
    CXToken *tokens;
    unsigned n_tokens;
    clang_tokenize(unit, clang_getCursorExtent(loop), &tokens, &n_tokens);
    int part = 0, depth = 1;
    for (unsigned i = 2; i < n_tokens && depth > 0 && part < 3; i++) {
        const char *token = text_of(clang_getTokenSpelling(unit, tokens[i]));
        depth += (strcmp(token, "(") == 0) - (strcmp(token, ")") == 0);
        if (strcmp(token, ";") == 0 || depth == 0)
            part++;
        else if (clang_getTokenKind(tokens[i]) != CXToken_Comment)
            written[part] = true;
    }
    clang_disposeTokens(unit, tokens, n_tokens);
    return part == 3 ? written[0] + written[1] + written[2] : -1;
}

bool split_for(CXCursor loop, CXCursor parts[4])
{
    Cursors children = children_of(loop);
    bool whole = children.count == 4, written[4] = {whole, whole, whole, true};
    if (!whole && children.count > 1 && find_written_parts(loop, written) != children.count - 1)
        return false;
    for (int i = 0, next = 0; i < 4; i++)
        parts[i] = written[i] ? children.items[next++] : clang_getNullCursor();
    return true;
}

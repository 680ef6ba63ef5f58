/* pipecc-clang FILE: writes the syntax of the file's functions to standard output, for pipecc.
 * A file that is not valid C gets an error and status 1. */
#include <math.h>

#include "frontend/c/clang/translate.h"
#include "ir/diagnostic.h"

#define TEXT(number) #number
#define DEFINED(name) "-D" #name "=" TEXT(name)

/* Plain C, so that names such as `gamma` and `y1` stay free, with the constants of POSIX. */
static const char *const flags[] = {"-xc",
                                    "-std=c23",
                                    "-include",
                                    "math.h",
                                    "-w",
                                    DEFINED(M_E),
                                    DEFINED(M_LOG2E),
                                    DEFINED(M_LOG10E),
                                    DEFINED(M_LN2),
                                    DEFINED(M_LN10),
                                    DEFINED(M_PI),
                                    DEFINED(M_PI_2),
                                    DEFINED(M_PI_4),
                                    DEFINED(M_1_PI),
                                    DEFINED(M_2_PI),
                                    DEFINED(M_2_SQRTPI),
                                    DEFINED(M_SQRT2),
                                    DEFINED(M_SQRT1_2)};

static void fail_at_first_error(CXTranslationUnit unit, const char *path)
{
    for (unsigned i = 0; i < clang_getNumDiagnostics(unit); i++) {
        CXDiagnostic diagnostic = clang_getDiagnostic(unit, i);
        const char *place = place_at(clang_getDiagnosticLocation(diagnostic));
        if (clang_getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error)
            fail(*place == ':' ? path : place, "%s",
                 printable(text_of(clang_getDiagnosticSpelling(diagnostic))));
        clang_disposeDiagnostic(diagnostic);
    }
}

static enum CXChildVisitResult write_function(CXCursor cursor, CXCursor parent, CXClientData data)
{
    if (cursor.kind == CXCursor_FunctionDecl && clang_isCursorDefinition(cursor) &&
        !clang_Location_isInSystemHeader(clang_getCursorLocation(cursor)))
        syntax_write(translate_function(cursor), stdout);
    return CXChildVisit_Continue;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fail("pipecc-clang", "pipecc runs this program on each of a model's \"sources\"");
    const char *path = argv[1];
    CXIndex index = clang_createIndex(0, 0);
    CXTranslationUnit unit = clang_parseTranslationUnit(index, path, flags, LENGTH(flags), NULL, 0,
                                                        CXTranslationUnit_None);
    if (!unit)
        fail(path, "libclang could not parse it");
    fail_at_first_error(unit, path);
    clang_visitChildren(clang_getTranslationUnitCursor(unit), write_function, NULL);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(path, "cannot hand over its functions: %m");
    clang_disposeTranslationUnit(unit);
    clang_disposeIndex(index);
    return 0;
}

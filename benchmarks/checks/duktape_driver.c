/* Evaluate a script, and print its value. */
#include <stdio.h>

#include "duktape.h"

int main(int count, char **words) {
    static char script[1 << 16];
    FILE *file = count == 2 ? fopen(words[1], "r") : NULL;
    if (!file || !fread(script, 1, sizeof script - 1, file))
        return 2;
    duk_context *context = duk_create_heap_default();
    int has_failed = duk_peval_string(context, script) != 0;
    puts(duk_safe_to_string(context, -1));
    duk_destroy_heap(context);
    return has_failed;
}

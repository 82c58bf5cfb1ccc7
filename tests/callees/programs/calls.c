/* Calls library functions, and prints where the loader put each: its name, its file and its offset there. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile size_t length = 1;
int (*volatile chosen)(const char *) = puts;

__attribute__((noinline)) int only_a_tail_call(const char *text) { return puts(text); }

int main(int count, char **words) {
    char text[64];
    int number = 0;
    for (int index = 1; index < count; index++) {
        Dl_info found;
        char *address = dlsym(RTLD_DEFAULT, words[index]);
        dladdr(address, &found);
        fprintf(stdout, "%s %s %ld\n", words[index], found.dli_fname, (long)(address - (char *)found.dli_fbase));
    }
    if (count > 1) return 0;
    char *volatile copy = malloc(strlen(words[0]));
    memcpy(text, words[0], length);
    snprintf(text, count + 9, "%f", pow(count, count + 0.5));
    sscanf(text, "%d", &number);
    chosen(strchr(text, count));
    free(copy);
    return only_a_tail_call(text) + memcmp(text, words[0], number);
}

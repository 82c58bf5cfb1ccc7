/* Calls `work` only if its first argument is "work". With "wait", it says "ready" and waits for its input. */
#include <stdio.h>
#include <string.h>

int work(int n) { return n + 1; }

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    if (!strcmp(argv[1], "wait")) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    return strcmp(argv[1], "work") ? 0 : work(-1);
}

/* Starts a copy of itself, which computes until the parent's input ends. */
#include "work.h"

KEEP void child_step(void) { BURN(5); }

KEEP void in_child(HANDLE ending) {
    while (WaitForSingleObject(ending, 0)) child_step();
}

KEEP void in_parent(void) { while (getchar() != EOF) {} }

int main(int argc, char **argv) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, 0, TRUE};
    if (argc > 2) {
        SetEvent((HANDLE)(INT_PTR)atoi(argv[1]));
        in_child((HANDLE)(INT_PTR)atoi(argv[2]));
        return 7;
    }
    HANDLE ready = CreateEventA(&inherited, TRUE, FALSE, 0), ending = CreateEventA(&inherited, TRUE, FALSE, 0);
    STARTUPINFOA start = {sizeof start};
    PROCESS_INFORMATION child;
    DWORD code;
    char command[64], path[MAX_PATH];
    sprintf(command, "family %d %d", (int)(INT_PTR)ready, (int)(INT_PTR)ending);
    GetModuleFileNameA(0, path, sizeof path);
    CreateProcessA(path, command, 0, 0, TRUE, 0, 0, 0, &start, &child);
    WaitForSingleObject(ready, INFINITE);
    announce();
    in_parent();
    SetEvent(ending);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    printf("child %lu\n", code);
}

/* Lets nobody open its process, as an elevated program does to one that is not. Or, with an argument, starts a
   copy of itself that ends at once, and keeps its id alive. Either way it then waits for the end of its input. */
#include "work.h"
#include <aclapi.h>

int main(int argc, char **argv) {
    if (argc > 2) return 0;
    if (argc > 1) {
        STARTUPINFOA start = {sizeof start};
        PROCESS_INFORMATION child;
        char command[] = "guarded ends now";
        CreateProcessA(argv[0], command, 0, 0, FALSE, 0, 0, 0, &start, &child);
        WaitForSingleObject(child.hProcess, INFINITE);
        printf("%lu\n", child.dwProcessId);
        fflush(stdout);
    } else {
        ACL nobody;
        InitializeAcl(&nobody, sizeof nobody, ACL_REVISION);
        SetSecurityInfo(GetCurrentProcess(), SE_KERNEL_OBJECT, DACL_SECURITY_INFORMATION, 0, 0, &nobody, 0);
        announce();
    }
    while (getchar() != EOF) {}
}

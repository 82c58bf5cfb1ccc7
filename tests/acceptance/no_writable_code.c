/* Runs a command where no memory may be both writable and executable, or become executable.
   The first argument says how: "prctl", or "seccomp" as in systemd's MemoryDenyWriteExecute. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1, UNSUPPORTED = 77 };

#define REFUSE(call, protection)                                                    \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),          \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),                            \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])), \
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, protection),                            \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, protection, 0, 1),                      \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        REFUSE(SYS_mmap, PROT_WRITE | PROT_EXEC),
        REFUSE(SYS_mprotect, PROT_EXEC),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (strcmp(argv[1], "prctl") == 0
            ? prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0)
            : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        return UNSUPPORTED;
    execvp(argv[2], argv + 2);
    return 127;
}

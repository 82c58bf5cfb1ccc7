/* Runs a command under the rule of Yama's ptrace_scope 1, on any kernel: a process may be attached to only by
   an ancestor, or by a descendant of the tracer that it has named. Prints the id of each that names one. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PTRACE_32 = 26, PRCTL_32 = 172, ANY = -1, UNSUPPORTED = 77 };
static int listener, tracee, tracer;
static pthread_barrier_t has_listener;

static int status_field(int pid, const char *format)
{
    char line[256];
    int value = 0;
    sprintf(line, "/proc/%d/status", pid);
    FILE *file = fopen(line, "r");
    while (file && fgets(line, sizeof line, file))
        sscanf(line, format, &value);
    if (file)
        fclose(file);
    return value;
}

static int process_of(int tid) { return status_field(tid, "Tgid: %d"); }

static int descends(int pid, int ancestor)
{
    while (pid && pid != ancestor)
        pid = status_field(pid, "PPid: %d");
    return pid;
}

static int may_attach(int from, int to)
{
    return descends(to, from) || (to == tracee && (tracer == ANY || descends(from, tracer)));
}

static void *judge(void *unused)
{
    pthread_barrier_wait(&has_listener);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
            continue;
        struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        int request = call.data.args[0], other = call.data.args[1];
        if (call.data.nr == SYS_prctl || call.data.nr == PRCTL_32) {
            if (request == PR_SET_PTRACER) {
                tracee = process_of(call.pid), tracer = other;
                dprintf(1, "opened %d\n", tracee);
            }
        } else if (request == PTRACE_ATTACH || request == PTRACE_SEIZE) {
            if (!may_attach(process_of(call.pid), process_of(other)))
                answer.flags = 0, answer.error = -EPERM;
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(value, if_equal, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        LOAD(arch), SKIP(AUDIT_ARCH_I386, 3, 0),
        LOAD(nr),   SKIP(SYS_ptrace, 4, 0), SKIP(SYS_prctl, 3, 4),
        LOAD(nr),   SKIP(PTRACE_32, 1, 0),  SKIP(PRCTL_32, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    pthread_t thread;
    int status;
    pthread_barrier_init(&has_listener, 0, 2);
    pthread_create(&thread, 0, judge, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (listener < 0)
        return UNSUPPORTED;
    pthread_barrier_wait(&has_listener);
    if (!fork())
        return execvp(argv[1], argv + 1);
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

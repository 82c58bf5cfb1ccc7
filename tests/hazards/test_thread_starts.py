"""Hundreds of threads that make their first hooked call at the same moment."""

from tests.profiling import record
from tests.toolchain import compile_program

THREADS = 600
SOURCE = """
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
static pthread_barrier_t start, end;
volatile int sink;
__attribute__((noipa)) void work(void) { sink++; }
static void *member(void *unused) {
    pthread_barrier_wait(&start);
    work();
    pthread_barrier_wait(&end);
    return unused;
}
int main(void) {
    pthread_t threads[THREADS];
    struct rusage usage;
    pthread_barrier_init(&start, 0, THREADS);
    pthread_barrier_init(&end, 0, THREADS);
    for (int at = 0; at < THREADS; at++) pthread_create(threads + at, 0, member, 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], 0);
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\\n", usage.ru_nvcsw);
    return 0;
}
"""


def test_threads_that_wait_for_their_blocks_sleep_and_do_not_poll(tmp_path):
    (source := tmp_path / "pool.c").write_text(SOURCE)
    program = compile_program("gcc", "-O2", "-g", "-pthread", f"-DTHREADS={THREADS}", source)
    outcome = record(tmp_path, "--function", "work", "--clock", "tsc", program)
    assert outcome.profile.function("work").calls == THREADS
    assert int(outcome.stdout) < 20 * THREADS  # the times that a thread went to sleep

// Usage: brief_jobs STEPS JOBS. Each job has a thread, and lies inlined in std::thread's own function.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

static double sum;
static long long computed;

static long long cpu() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void job(int steps) {
    for (int step = 1; step < steps; ++step) sum += 1 / (step + sum);
}

int main(int, char **words) {
    int steps = atoi(words[1]);
    for (int left = atoi(words[2]); left; --left)
        std::thread([steps] {
            long long began = cpu();
            job(steps);
            computed += cpu() - began;
        }).join();
    printf("%lld\n", computed);
}

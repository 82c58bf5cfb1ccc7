/* Everyday loops whose turns take a few cycles. It prints each one's name and CPU time in nanoseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline))

int count = 1 << 16, *numbers, *spare;
char *text;
volatile long sink;

APART void generate(long turns) {
    unsigned long state = 1;
    while (turns--) {
        state = state * 6364136223846793005UL + 1;
        state ^= state >> 7;
    }
    sink = state;
}

APART void hash(long turns) {
    unsigned value = 5381;
    for (long at = 0; at < turns; at++)
        value = value * 33 + text[at & 4095];
    sink = value;
}

APART void add_up(long passes) {
    long sum = 0;
    while (passes--)
        for (int at = 0; at < 4096; at++)
            sum += numbers[at];
    sink = sum;
}

APART void increment(long turns) {
    while (turns--)
        sink++;
}

APART void collatz(long last) {
    long steps = 0;
    for (long first = 1; first < last; first++)
        for (long value = first; value != 1; steps++)
            value = value & 1 ? 3 * value + 1 : value / 2;
    sink = steps;
}

APART void find_records(long passes) {
    int found = 0;
    while (passes--)
        for (int at = 0, best = -passes; at < count; at++)
            if (numbers[at] > best) {
                best = numbers[at];
                spare[found++ & 63] = at;
            }
}

APART void count_words(long passes) {
    long words = 0;
    for (int is_within = 0; passes--;)
        for (char *at = text; *at; at++) {
            if (*at == ' ')
                is_within = 0;
            else if (!is_within)
                is_within = 1, words++;
        }
    sink = words;
}

APART void skip_words(long turns) {
    long sum = 0;
    while (turns--) {
        char *at = text + (turns * 7 & 4095);
        while (*at && *at != ' ')
            at++;
        sum += *at;
    }
    sink = sum;
}

APART void insertion_sort(long length) {
    for (int next = 0; next < length; next++) {
        int at = next;
        for (; at && spare[at - 1] > numbers[next]; at--)
            spare[at] = spare[at - 1];
        spare[at] = numbers[next];
    }
}

APART void sieve(long passes) {
    static char is_multiple[1 << 18];
    while (passes--) {
        memset(is_multiple, 0, sizeof is_multiple);
        for (int number = 2; number < 1 << 18; number++)
            if (!is_multiple[number])
                for (int multiple = 2 * number; multiple < 1 << 18; multiple += number)
                    is_multiple[multiple] = 1;
    }
    sink = is_multiple[99];
}

APART void common_subsequence(long rows) {
    while (rows--)
        for (int at = 1, diagonal = spare[0]; at < 1000; at++) {
            int above = spare[at];
            if (text[rows & 1023] == text[at])
                spare[at] = diagonal + 1;
            else if (spare[at - 1] > above)
                spare[at] = spare[at - 1];
            diagonal = above;
        }
}

APART void filter(long passes) {
    long sum = 0;
    while (passes--)
        for (int at = 0; at < count; at++) {
            if (numbers[at] < 300) continue;
            sum += numbers[at];
            if (sum < 0) sink = sum;
        }
    sink = sum;
}

static long cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

int main(int word_count, char **words) {
    long began;
    numbers = calloc(count, sizeof(int)), spare = calloc(count, sizeof(int)), text = calloc(count + 1, 1);
    for (int at = 0; at < count; at++) numbers[at] = rand() % count, text[at] = rand() % 6 ? 'a' + rand() % 26 : ' ';
#define RUN(loop, size) began = cpu_ns(), loop(size * word_count), printf(#loop " %ld\n", cpu_ns() - began)
    RUN(generate, 100000000L), RUN(hash, 150000000L), RUN(add_up, 200000L), RUN(increment, 70000000L);
    RUN(collatz, 600000L), RUN(find_records, 4000L), RUN(count_words, 900L), RUN(skip_words, 20000000L);
    RUN(insertion_sort, 40000L), RUN(sieve, 200L), RUN(common_subsequence, 150000L), RUN(filter, 4000L);
}

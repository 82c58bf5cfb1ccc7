/* Each run takes the next number from the file `plan`. It naps that many times, or, if it is negative, fails. */
#include <stdio.h>
#include <unistd.h>

void nap(void) { usleep(100000); }

int main(void)
{
    FILE *log = fopen("log", "a"), *plan = fopen("plan", "r");
    int naps = 0, word = 0;
    fputc('x', log);
    for (long run = ftell(log); run > 0; run--)
        if (fscanf(plan, "%d", &naps) != 1)
            return 99;
    if (scanf("%d", &word) == 1)
        printf("read %d\n", word);
    if (naps < 0)
        return -naps;
    while (naps--)
        nap();
}

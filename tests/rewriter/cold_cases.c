/* gcc moves the unlikely cases to a cold part. Once the file is stripped, nothing says whose that part is. */
#include <stdio.h>
#include <time.h>

#define KEEP __attribute__((noipa))

static volatile int complaints;

KEEP __attribute__((cold)) void complain(int about) { complaints += about; }

KEEP int dispatch(int kind, int value)
{
    switch (kind) {
    case 0: complain(1); value += 11; break;
    case 1: value *= 3; break;
    case 2: complain(2); value -= 7; break;
    case 3: value ^= 0x55; break;
    case 4: value += complaints; break;
    case 5: complain(3); value <<= 2; break;
    case 6: value = value / 5 + 9; break;
    case 7: value = ~value; break;
    }
    return value % 1009 + complaints;
}

KEEP void pause_briefly(void) { nanosleep(&(struct timespec){0, 30000000}, 0); }

/* Its cold part returns by itself. */
KEEP int leaves_by_cold_part(int is_odd)
{
    pause_briefly();
    if (is_odd) {
        complain(4);
        return complaints * 77;
    }
    pause_briefly();
    return 5;
}

int main(void)
{
    int (*volatile unseen_call)(int) = leaves_by_cold_part;
    for (int turn = 0; turn < 90; turn++)
        printf("%d\n", dispatch(turn % 9, turn));
    printf("%d\n", unseen_call(1));
    nanosleep(&(struct timespec){1, 0}, 0);
}

/* For each letter of its input: patches a function's entry (p), undoes that (u), or neither. Then calls it. */
#include "../hazards/programs/hazard.h"
#include "../hazards/programs/writable_code.h"

static volatile int zero;

KEEP int stock(void) { return zero + 1; }
KEEP int replacement(void) { return zero + 2; }
KEEP int tick(void) { return stock() + zero; }

int main(void)
{
    unsigned char *entry = make_writable((void *)stock), saved[5];
    int letter;
    setlinebuf(stdout);
    puts("ready");
    while ((letter = getchar()) != EOF) {
        if (letter == 'p') {
            memcpy(saved, entry, sizeof saved);
            write_jump(entry, (void *)replacement);
        }
        if (letter == 'u')
            memcpy(entry, saved, sizeof saved);
        printf("%d\n", tick());
    }
}

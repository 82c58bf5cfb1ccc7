/* Loads, and then draws frames. Frame 60 reads many small tiles, and frame 80 sleeps in its sound. */
#include "portable.h"

APART void unpack(void) { STEPS(20000); }
APART void load_level(void) { for (int part = 0; part < 300; part++) unpack(); SLEEP(250); STAY; }
APART void particle(void) { STEPS(4); }
APART void physics(void) { for (int each = 0; each < 2000; each++) particle(); }
APART void load_tile(void) { STEPS(3000); /* the tile line */ }
APART void render(int number) {
    STEPS(60000);
    for (int tile = 0; tile < 1500 && number == 60; tile++) load_tile();
}
APART void frame(int number) { physics(); render(number); STAY; }
APART void mix(void) { STEPS(12000); } /* in all, a dozen samples or more */
APART void refill(void) { SLEEP(150); STAY; /* the sleeping line */ }
APART void sound(int number) { mix(); if (number == 80) refill(); STAY; }

int main(void) {
    load_level();
    printf("loaded\n");
    for (int number = 0; number < 90; number++) {
        frame(number);
        sound(number);
        SLEEP(6);
    }
    return 0;
}

/* Calls that make phases. The argument says which. */
#include "portable.h"

static volatile long sink;

APART void tiny(void) { sink++; }
APART void shared(long count) { while (count--) { tiny(); STEPS(2); } }

/* rare: each click has another thread work for it, and the same code runs between the clicks. */
THREAD(helper) { shared(600000); return 0; }
APART void click(int depth) {
    Thread thread;
    if (depth) click(depth - 1);
    else START(thread, helper), JOIN(thread);
    shared(1000);
    STAY;
}

/* dense: far too many to wait at. Only `both` and what it calls run within them and between them. */
APART void within(void) { STEPS(150); }
APART void between(void) { STEPS(150); }
APART void both(long count) { shared(count); STAY; }
APART void tick(void) { within(); within(); both(3); STAY; }
static inline __attribute__((always_inline)) void folded(void) { within(); STEPS(1500000); }

/* hurried: nearly all of its time goes on calls, so any copy of its counters falls in the middle of one. */
APART void beat(void) { sink++, tiny(), sink++; }

/* crowd: a flush comes to the thread that ticks only after many others. */
THREAD(bystander) { both(1); SLEEP(60000); return 0; }
THREAD(ticker) {
    for (int round = 0; round < 300; round++) tick(), SLEEP(5);
    return 0;
}
static void crowd(void) {
    Thread thread;
    for (int count = 0; count < 60; count++) START(thread, bystander);
    SLEEP(100);
    START(thread, ticker), JOIN(thread);
}

/* company: another thread works all the while, beside a rare phase and a frequent one. */
APART void background(void) { STEPS(1000); }
THREAD(companion) { for (;;) background(); }
APART void rest(void) { SLEEP(300); STAY; }
static void company(void) {
    Thread thread;
    START(thread, companion);
    rest();
    for (int round = 0; round < 100000; round++) tick();
}

/* brief: likewise, beside a phase that is shorter than the waits for its copies. It prints that phase's share. */
static volatile long items;
APART void item(void) { STEPS(1000); items++; }
THREAD(producer) { for (;;) item(); }
APART long glance(void) { long before = items; SLEEP(3); return items - before; }
static void brief(void) {
    Thread thread;
    long within = 0;
    for (int count = 0; count < 4; count++) START(thread, bystander);
    START(thread, producer);
    for (int round = 0; round < 5; round++) SLEEP(400), within += glance();
    printf("%ld\n", within);
}

/* blurred: an inlined function's waits are too brief to tell it from the time between its calls. */
static inline __attribute__((always_inline)) void nap(void) { SLEEP(1); }
static void blurred(void) {
    Thread thread;
    START(thread, producer);
    for (int round = 0; round < 400; round++) nap(), SLEEP(2);
}

/* pair: two threads have phases of their own, which overlap. */
APART void draw(void) { STEPS(100000); }
APART void mix(void) { STEPS(70000); }
THREAD(mixer) { for (int round = 0; round < 300; round++) { mix(); STEPS(50000); } return 0; }
static void pair(void) {
    Thread thread;
    START(thread, mixer);
    for (int round = 0; round < 300; round++) { draw(); STEPS(50000); }
    JOIN(thread);
}

int main(int count, char **words) {
    for (int round = 0; round < 3 && !strcmp(words[1], "rare"); round++) shared(200000), click(1);
    for (int round = 0; round < 40000 && !strcmp(words[1], "dense"); round++) tick(), between(), both(9);
    for (int round = 0; round < 3 && !strcmp(words[1], "inlined"); round++) folded(), shared(500000);
    for (int round = 0; round < 50000000 && !strcmp(words[1], "hurried"); round++) beat(), sink++, tiny();
    if (!strcmp(words[1], "crowd")) crowd();
    for (int round = 0; round <= 3000 && !strcmp(words[1], "both"); round++) round < 3000 ? tick() : click(0);
    if (!strcmp(words[1], "company")) company();
    if (!strcmp(words[1], "brief")) brief();
    if (!strcmp(words[1], "blurred")) blurred();
    if (!strcmp(words[1], "pair")) pair();
    return 0;
}

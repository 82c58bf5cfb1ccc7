/* Prints its initialisers as they run. */
#include <stdio.h>

static void early(void) { puts("early"); }
__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = early;
__attribute__((constructor(300))) void second(void) { puts("second"); }
__attribute__((constructor(200))) static void first(void) { puts("first"); }

void (*table[])(void) = {first, second, 0, (void (*)(void))12, early};

int main(void) { return 0; }

#include "work.h"

void NAME(void) { BURN(150); }

/* A library whose functions are named after the macro PLUGIN: alpha_work, alpha_load and so on. */
#include "hazard.h"

#define JOIN(plugin, suffix) plugin##suffix
#define NAMED(plugin, suffix) JOIN(plugin, suffix)

KEEP __attribute__((constructor)) static void NAMED(PLUGIN, _load)(void) { COUNT(); }

KEEP static int NAMED(PLUGIN, _step)(int n)
{
    COUNT();
    return n + __func__[0];
}

EXPORT KEEP int NAMED(PLUGIN, _work)(int steps)
{
    COUNT();
    int value = 0;
    while (steps--)
        value = NAMED(PLUGIN, _step)(value);
    return value;
}

KEEP __attribute__((destructor)) static void NAMED(PLUGIN, _unload)(void)
{
    COUNT();
    report_calls();
}

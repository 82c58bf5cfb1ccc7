/* Code before and after main, here and in a library linked at start. */
#include "hazard.h"

extern "C" int alpha_work(int steps);

/* The order of the last handlers differs between systems, so each reports for itself. */
KEEP void note(const char *moment)
{
    COUNT();
    puts(moment);
    report_calls();
}

/* Defined in the class, these would each be two real functions on Windows, one calling the other. */
struct Global {
    Global();
    ~Global();
} global;

KEEP Global::Global()
{
    COUNT_AS("Global::Global");
    note("global made");
}

KEEP Global::~Global()
{
    COUNT_AS("Global::~Global");
    note("global destroyed");
}

KEEP __attribute__((constructor)) void before_main()
{
    COUNT();
    note("constructor");
}

KEEP __attribute__((destructor)) void after_main()
{
    COUNT();
    note("destructor");
}

KEEP void at_exit()
{
    COUNT();
    note("atexit");
}

int main()
{
    COUNT();
    atexit(at_exit);
    printf("%d\n", alpha_work(10));
}

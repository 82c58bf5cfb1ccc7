/* dlopen finds its caller by the return address, and only this library's run path leads to the plugin. */
#include "hazard.h"

KEEP int load_and_work(void)
{
    COUNT();
    void *library = open_library("alpha");
    CHECK(library);
    int (*work)(int) = find_function(library, "alpha_work");
    report_calls();
    return work(10);
}

/* The two libraries have one size, so each is loaded where the other was. */
#include "hazard.h"

KEEP void use(void *library, const char *name, int steps)
{
    COUNT();
    CHECK(library);
    int (*work)(int) = find_function(library, name);
    printf("%d\n", work(steps));
    fflush(stdout);
    close_library(library);
}

int main(void)
{
    use(open_library("alpha"), "alpha_work", 100);
    use(open_library("omega"), "omega_work", 20);
    use(open_library("alpha"), "alpha_work", 3);
    report_calls();
}

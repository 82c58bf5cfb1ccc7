/* As a daemon does, it closes every descriptor. Nobody else may then use the numbers. */
#include "hazard.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { LIMIT = 200 };

KEEP void reuse_descriptors(void)
{
    COUNT();
    closefrom(3);
    for (int number = 3; number < LIMIT; number++)
        CHECK(memfd_create("reused", 0) == number);
}

int main(void)
{
    for (int number = 3; number < LIMIT; number++)
        if (fcntl(number, F_GETFD) != -1)
            printf("inherited %d\n", number);
    reuse_descriptors();
    void *library = open_library("alpha");
    CHECK(library);
    int (*work)(int) = find_function(library, "alpha_work");
    printf("%d\n", work(100));
    sleep_ms(50);
    for (int number = 3; number < LIMIT; number++)
        CHECK(lseek(number, 0, SEEK_END) == 0);
    report_calls();
}

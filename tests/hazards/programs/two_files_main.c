/* With two_files_other.c, the subject of the tests of linkers, debug formats and paths. */
#include <stdio.h>

int triple_there(int n);
int other_work(int n);

__attribute__((noinline)) int triple_here(int n) { return n * 3 + 1; }

int main(void)
{
    int (*volatile here)(int) = triple_here, (*volatile there)(int) = triple_there;
    int (*volatile work)(int) = other_work;
    int sum = 0;
    for (int n = 0; n < 30; n++)
        sum += here(n) + there(n) + work(n);
    printf("%d\n", sum);
    return 0;
}

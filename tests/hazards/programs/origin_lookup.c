#include "hazard.h"

int load_and_work(void);

int main(void)
{
    COUNT();
    printf("%d\n", load_and_work());
    report_calls();
}

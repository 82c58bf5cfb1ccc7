/* Far more brief calls than are stored as events, and near the end one that stalls. Prints when it began. */
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

void handle(int request)
{
    if (request == 290000) {
        struct timeval now;
        gettimeofday(&now, NULL);
        printf("%ld.%06ld\n", (long)now.tv_sec, (long)now.tv_usec);
        usleep(150000);
    }
}

void serve(int request) { handle(request); }

int main(void)
{
    for (int request = 0; request < 300000; request++)
        serve(request);
}

/* Counts every wait that fails and every transfer that is cut short. */
#include "work.h"
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { SIZE = 1 << 20, ROUNDS = 300 };
static unsigned char sent[SIZE], received[SIZE], zeros[8 * SIZE];
static int channel[2], pair[2];
static _Atomic int faults;

KEEP void poll_often(int poller) {
    struct epoll_event event;
    for (int n = 0; n < 200; n++) {
        for (volatile int i = 0; i < 100000; i++);
        faults += epoll_wait(poller, &event, 1, 1) != 0;
    }
}

/* Its frame has no fixed size, so only rbp leads to its caller. */
KEEP void poll_once(int poller, int count) {
    faults += epoll_wait(poller, alloca(count * sizeof(struct epoll_event)), count, 300) != 0;
}

KEEP void *receive(void *unused) {
    usleep(300000);
    for (int round = 0; round < ROUNDS; round++) {
        for (int got = 0; got < SIZE;) got += read(channel[0], received + got, SIZE - got);
        for (int n = 0; n < SIZE; n += 61) faults += received[n] != sent[n];
        faults += recv(pair[0], received, SIZE, MSG_WAITALL) != SIZE;
        for (int n = 0; n < SIZE; n += 61) faults += received[n] != sent[n];
    }
    return unused;
}

KEEP void transmit(void) {
    struct iovec parts[2] = {{sent, 1000}, {sent + 1000, SIZE - 1000}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    for (int round = 0; round < ROUNDS; round++) {
        ssize_t piped = round % 2 ? writev(channel[1], parts, 2) : write(channel[1], sent, SIZE);
        ssize_t posted = round % 2 ? sendmsg(pair[1], &message, 0) : send(pair[1], sent, SIZE, 0);
        if (piped != SIZE || posted != SIZE) {
            printf("short write: %zd, %zd\n", piped, posted);
            exit(1);
        }
    }
}

KEEP void read_zeros(void) {
    int device = open("/dev/zero", O_RDONLY);
    for (long end = cpu_ms() + 400; cpu_ms() < end;) faults += read(device, zeros, sizeof zeros) != sizeof zeros;
}

int main(int count, char **arguments) {
    pthread_t receiver;
    for (int n = 0; n < SIZE; n++) sent[n] = n % 251;
    if (pipe(channel) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) return 2;
    poll_often(epoll_create(1));
    poll_once(epoll_create(1), count);
    pthread_create(&receiver, NULL, receive, arguments);
    transmit();
    pthread_join(receiver, NULL);
    read_zeros();
    printf("faults: %d\n", faults);
    return 0;
}

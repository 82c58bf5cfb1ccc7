/* A library that takes all of the 64 quick TLS slots, and some more, before the agent can take one. */
#include "portable.h"

EXPORT DWORD hoarded[70];

__attribute__((constructor)) static void hoard(void)
{
    for (int n = 0; n < 70; n++)
        hoarded[n] = TlsAlloc();
}

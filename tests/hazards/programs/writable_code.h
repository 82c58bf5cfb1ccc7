/* For programs that change their own code. */
#pragma once

#ifndef _WIN32
#include <sys/mman.h>
#endif

static inline unsigned char *make_writable(void *code)
{
#ifdef _WIN32
    DWORD before;
    CHECK(VirtualProtect(code, 256, PAGE_EXECUTE_READWRITE, &before));
#else
    uintptr_t page = (uintptr_t)code & -4096;
    CHECK(!mprotect((void *)page, (uintptr_t)code + 256 - page, PROT_READ | PROT_WRITE | PROT_EXEC));
#endif
    __asm__ volatile("" : "+r"(code)); /* the compiler must not know what this points to */
    return code;
}

static inline void write_jump(unsigned char *place, void *goal)
{
    int32_t distance = (unsigned char *)goal - place - 5;
    place[0] = 0xe9;
    memcpy(place + 1, &distance, 4);
    BARRIER();
}

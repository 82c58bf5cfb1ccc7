/* Loads a Windows image that imports nothing at its own base, and calls its entry point. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__
typedef __attribute__((ms_abi)) int Entry(void);
#else
typedef int Entry(void);
#endif
#define FIELD(type, at) (*(type *)(at))

static char file[1 << 20];

int main(int count, char **arguments) {
    if (count != 2 || !fread(file, 1, sizeof file, fopen(arguments[1], "rb"))) return 2;
    char *header = file + FIELD(uint32_t, file + 0x3c), *optional = header + 24;
    char *base = FIELD(char *, optional + (sizeof base == 8 ? 24 : 28));
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    mmap(base, FIELD(uint32_t, optional + 56), PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    char *section = optional + FIELD(uint16_t, header + 20);
    for (int n = 0; n < FIELD(uint16_t, header + 6); n++, section += 40)
        memcpy(base + FIELD(uint32_t, section + 12), file + FIELD(uint32_t, section + 20), FIELD(uint32_t, section + 16));
    __asm__ volatile("int3");
    ((Entry *)(base + FIELD(uint32_t, optional + 16)))();
    __asm__ volatile("int3");
    return 0;
}

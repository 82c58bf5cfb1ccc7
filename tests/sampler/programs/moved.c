/* Moves code onto other memory at the same address, as huge-page helpers do, and then runs it.
   moved LIBRARY WORD...: anonymous or memfd; part or whole, of each module; jit; wait. */
#define _GNU_SOURCE
#include "work.h"
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };
static char **words;

static int says(const char *word) {
    for (char **each = words; *each; each++)
        if (!strcmp(*each, word)) return 1;
    return 0;
}

static void move(long start, long end, int protection) {
    long size = end - start;
    int file = says("memfd") ? memfd_create("code", 0) : -1;
    if (file >= 0 && ftruncate(file, size)) exit(2);
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    memcpy(copy, (void *)start, size);
    if (file >= 0) {
        if (mmap((void *)start, size, protection, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED) exit(2);
        return;
    }
    mprotect(copy, size, protection);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED) exit(2);
    /* Like any JIT compiler's, new executable memory makes a profiler look at the map again. */
    mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int move_module(struct dl_phdr_info *module, size_t size, void *function) {
    Dl_info found;
    dladdr(function, &found);
    if (module->dlpi_addr != (long)found.dli_fbase) return 0;
    for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum; each++) {
        long start = module->dlpi_addr + each->p_vaddr, page = (long)function & -PAGE;
        int is_code = each->p_flags & PF_X;
        if (each->p_type != PT_LOAD || !(is_code || says("whole"))) continue;
        if (says("part")) move(page, page + PAGE, PROT_READ | PROT_EXEC);
        else move(start & -PAGE, (start + each->p_memsz + PAGE - 1) & -PAGE, PROT_READ | (is_code ? PROT_EXEC : PROT_WRITE));
    }
    return 1;
}

KEEP __attribute__((aligned(PAGE))) void in_program(void) { BURN(150); }

/* Puts a counting loop where an unloaded library's function was. */
KEEP void run_generated(char *place) {
    static const char loop[] = "\xb9\x00\x00\x00\x02\xff\xc9\x75\xfc\xc3";
    void *page = (void *)((long)place & -PAGE);
    if (mmap(page, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != page) exit(2);
    memcpy(place, loop, sizeof loop);
    mprotect(page, 2 * PAGE, PROT_READ | PROT_EXEC);
    for (long end = cpu_ms() + 300; cpu_ms() < end;) ((void (*)(void))place)();
}

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW);
    void (*in_library)(void) = dlsym(library, "in_library");
    words = arguments + 2;
    if (says("whole")) usleep(300000); /* nothing but an earlier look can tell whose code this was */
    dl_iterate_phdr(move_module, in_program);
    dl_iterate_phdr(move_module, in_library);
    if (says("wait")) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    in_program();
    in_library();
    if (says("jit")) {
        dlclose(library);
        run_generated((char *)in_library);
    }
    puts("done");
}

/* The linker makes these a call of address 0 and a jump there, which lies before the module. */
__attribute__((weak, visibility("hidden"))) void absent(void);

static volatile int is_present;

__attribute__((noipa)) void optional(void)
{
    if (is_present) {
        absent();
        absent();
    }
}

int main(void)
{
    optional();
    return 0;
}

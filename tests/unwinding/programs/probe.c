/* What Windows compilers call before they move the stack pointer far. Linux needs no probing. */
#ifdef __x86_64__
__asm__(".globl __chkstk, ___chkstk_ms\n__chkstk:\n___chkstk_ms: ret");
#else
__asm__(".globl ___chkstk_ms\n___chkstk_ms: ret");
#endif

# A routine with the scope table that Delphi's Win64 compiler gives it. Labels are as in delphi32.s.
    .intel_syntax noprefix
    .text
public_System_Handler:
    ret

    .globl start
    .seh_proc start
start:
public_Shapes_Guarded:
    sub rsp, 0x28
    .seh_stackalloc 0x28
    .seh_endprologue
try:
    call public_System_Handler
tried:
    jmp done
pad_Guarded_any:
    jmp done
pad_Guarded_first:
    jmp done
pad_Guarded_second:
    nop
done:
    add rsp, 0x28
    ret
end_Guarded:
    .seh_handler public_System_Handler, @unwind, @except
    .seh_handlerdata
    .long 3
    .rva try, tried, clauses
    .long 0
    .rva try, tried
    .long 2
    .rva pad_Guarded_any, try, done
    .long 0
    .rva finally
    .text
    .seh_endproc
clauses:
    .long 2
    .rva start, pad_Guarded_first, start, pad_Guarded_second

    .seh_proc finally
finally:
    .seh_endprologue
    ret
    .seh_endproc

    .seh_proc nameless
nameless:
    .seh_endprologue
    ret
    .seh_endproc

# Code in the shapes that Delphi's Win32 compiler gives it. Labels mark what the tests expect:
# public_* go into the map, pad_* are entered by the runtime, end_* follow a routine's last instruction.
    .intel_syntax noprefix
    .text
public_System_Import:
    jmp dword ptr [__imp__ExitProcess@4]
public_System_HandleFinally:
    ret
public_System_Halt0:
    ret

public_Shapes_Class:
    .long public_Shapes_Class + 8, 0, public_Shapes_Finally
public_Shapes_Resource:
    .long public_Shapes_Class, 0xffc3

public_Shapes_Finally:
    xor eax, eax
    push ebp
    push offset finally_stub
    push dword ptr fs:[eax]
    mov fs:[eax], esp
    mov eax, offset text
    push offset text
    pop edx
    pop edx
    mov fs:[eax], edx
    push offset pad_Finally_after
pad_Finally_cleanup:
    ret
finally_stub:
    {disp32} jmp public_System_HandleFinally
    jmp pad_Finally_cleanup
pad_Finally_after:
    ret
end_Finally:
    .long -1, 4
text:
    .asciz "text"

public_Shapes_Except:
    push offset except_stub
    push dword ptr fs:[eax]
    jmp done
except_stub:
    {disp32} jmp public_System_HandleFinally
    .long 2, public_Shapes_Class, pad_Except_first, 0, pad_Except_second
pad_Except_first:
    inc eax
done:
    ret
pad_Except_second:
    dec eax
    ret
end_Except:
    .asciz "text"

public_Shapes_Case:
    jmp dword ptr [eax * 4 + cases]
cases:
    .long first, second
first:
    ret
second:
    inc eax
    ret
end_Case:
    .asciz "text"

public_Shapes_Generic:
    ret
end_Generic:

    .globl _start
_start:
public_Shapes_Main:
    call public_System_Halt0
end_Main:
    .asciz "text after the main block"

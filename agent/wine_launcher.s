# A Windows program that calls Windows' functions for the profiler, which writes requests into a pipe.
# A request is its size, twelve arguments, the names of a library and a function, and buffers. The answer is
# the same bytes, with the result and the last error in place of the first two arguments.
# The page before this code holds the imports and the pipes' names: see executable.py.

.set LOAD_LIBRARY, 0x0
.set GET_PROC_ADDRESS, 0x8
.set CREATE_FILE, 0x10
.set READ_FILE, 0x18
.set WRITE_FILE, 0x20
.set GET_LAST_ERROR, 0x28
.set SET_CTRL_HANDLER, 0x30
.set EXIT_PROCESS, 0x38
.set REQUESTS_NAME, 0x400
.set ANSWERS_NAME, 0x500
.set MESSAGE, 0x2000
.set ARGUMENTS, MESSAGE + 0x8
.set LIBRARY_NAME, ARGUMENTS + 0x60
.set FUNCTION_NAME, LIBRARY_NAME + 0x18

    lea rbx, [rip + template_start]
    sub rbx, 0x1000
    sub rsp, 0x68
    lea rcx, [rip + outlive_ctrl_c]
    mov edx, 0x1
    call qword ptr [rbx + SET_CTRL_HANDLER]
    lea rcx, [rbx + REQUESTS_NAME]
    mov edx, 0x80000000
    call open_pipe
    mov r12, rax
    lea rcx, [rbx + ANSWERS_NAME]
    mov edx, 0x40000000
    call open_pipe
    mov r13, rax
serve:
    mov r14, [rbx + READ_FILE]
    mov r15, r12
    lea rsi, [rbx + MESSAGE]
    mov edi, 0x8
    call transfer
    mov rdi, [rbx + MESSAGE]
    call transfer
    lea rcx, [rbx + LIBRARY_NAME]
    call qword ptr [rbx + LOAD_LIBRARY]
    mov rcx, rax
    lea rdx, [rbx + FUNCTION_NAME]
    call qword ptr [rbx + GET_PROC_ADDRESS]
    test rax, rax
    jz answer
    lea rsi, [rbx + ARGUMENTS]
    mov rdi, rsp
    mov ecx, 0xc
    rep movsq
    mov rcx, [rsp]
    mov rdx, [rsp + 0x8]
    mov r8, [rsp + 0x10]
    mov r9, [rsp + 0x18]
    call rax
answer:
    mov [rbx + ARGUMENTS], rax
    call qword ptr [rbx + GET_LAST_ERROR]
    mov [rbx + ARGUMENTS + 0x8], rax
    mov r14, [rbx + WRITE_FILE]
    mov r15, r13
    lea rsi, [rbx + ARGUMENTS]
    mov rdi, [rbx + MESSAGE]
    call transfer
    jmp serve

# rcx = the name, edx = the access.
open_pipe:
    sub rsp, 0x38
    mov r8d, 0x7
    xor r9d, r9d
    mov qword ptr [rsp + 0x20], 0x3
    mov [rsp + 0x28], r9
    mov [rsp + 0x30], r9
    call qword ptr [rbx + CREATE_FILE]
    add rsp, 0x38
    ret

# Reads or writes (r14) all rdi bytes at rsi through the pipe r15. Ends the program once the profiler is gone.
transfer:
    sub rsp, 0x38
transfer_more:
    mov rcx, r15
    mov rdx, rsi
    mov r8, rdi
    lea r9, [rsp + 0x28]
    mov qword ptr [r9], 0x0
    mov qword ptr [rsp + 0x20], 0x0
    call r14
    mov rcx, [rsp + 0x28]
    test rcx, rcx
    jnz transfer_went_on
    call qword ptr [rbx + EXIT_PROCESS]
transfer_went_on:
    add rsi, rcx
    sub rdi, rcx
    jnz transfer_more
    add rsp, 0x38
    ret

outlive_ctrl_c:
    mov eax, 0x1
    ret

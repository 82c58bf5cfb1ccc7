# The routines that timed probes call in 32-bit programs, with the contract of x86_64/routines.s.

.macro save_few
    push eax
.if ${keep_flags}
    lahf
    seto al
    push eax
.endif
    push edx
    push esi
.endm

.macro restore_few
    pop esi
    pop edx
.if ${keep_flags}
    pop eax
    add al, 0x7f
    sahf
.endif
    pop eax
    ret
.endm

.set FEW, 0x14 + 0x4 * ${keep_flags}

.macro routine name, operation
\name:
    save_few
    mov eax, \operation
    jmp slowly
.endm

.globl on_enter
    routine on_enter, ${OP_ENTER}
.globl on_exit
    routine on_exit, ${OP_EXIT}
.globl on_line
    routine on_line, ${OP_LINE}
.globl on_catch
    routine on_catch, ${OP_CAUGHT}
.globl on_continue
    routine on_continue, ${OP_CONTINUE}
.globl on_request
    routine on_request, ecx

.globl on_return
on_return:
    save_few
    ${load_thread.esi}
    test esi, esi
    jz return_slowly
    mov eax, [esi + ${Thread.top}]
    lea edx, [esp + FEW - 0x1]
    cmp edx, [eax + ${Frame.sp}]
    ja return_slowly
    test ecx, ecx
    jz return_is_done
    mov eax, [eax + ${Frame.node}]
    cmp ecx, [eax + ${Node.function}]
    jne return_slowly
return_is_done:
    restore_few
return_slowly:
    mov eax, ${OP_RETURNED}
    jmp slowly

.globl on_tail_call
on_tail_call:
    save_few
    ${load_thread.esi}
    test esi, esi
    jz tail_call_is_done
    add ecx, ${module_address}
    mov esi, [esi + ${Thread.top}]
    mov [esi + ${Frame.tail_site}], ecx
tail_call_is_done:
    restore_few

.globl on_tail_out
on_tail_out:
    save_few
    add ecx, ${module_address}
    mov eax, ${OP_TAIL_OUT}

slowly:
    lea edx, [esp + FEW]
    push ebp
    mov ebp, esp
    push ebx
    push edi
    and esp, -0x10
    sub esp, 0x10 + ${Request}
    lea esi, [esp + 0x10]
    mov [esi + ${Request.operation}], eax
    mov [esi + ${Request.argument}], ecx
    mov [esi + ${Request.sp}], edx
    mov dword ptr [esi + ${Request.process}], ${process_address}
    mov [esp], esi
    mov eax, ${dispatch_address}
    call eax
    lea esp, [ebp - 0x8]
    pop edi
    pop ebx
    pop ebp
    restore_few

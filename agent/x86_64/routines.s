# The routines that timed probes call. Each module's code cache holds its own copy, within reach of a call.
#
# A probe pushes rcx, puts its argument in ecx, calls, and pops rcx. The routines keep every other register,
# and the flags too when assembled with keep_flags. They handle the common cases of frames.c and send the
# rest there. While one changes the thread's block, the gate holds its stack pointer.

.macro save_few
    push rax
.if ${keep_flags}
    lahf
    seto al
    push rax
.endif
    push rdx
    push rsi
.endm

.macro restore_few
    pop rsi
    pop rdx
.if ${keep_flags}
    pop rax
    add al, 0x7f
    sahf
.endif
    pop rax
    ret
.endm

.macro save_rest
    push rdi
    push rbx
.endm

.macro restore_all
    pop rbx
    pop rdi
    restore_few
.endm

# From rsp to the program's own stack pointer.
.set FEW, 0x28 + 0x8 * ${keep_flags}
.set ALL, FEW + 0x10

.macro load_block
    ${load_thread.rsi}
.if ${calibrates}
    mov rsi, [rsi + ${Thread.calibration_block}]
.endif
.endm

# rsi = the thread's block, if it has one and the gate is open.
.macro open_thread otherwise
    load_block
    test rsi, rsi
    jz \otherwise
    cmp qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
    jne \otherwise
.endm

.macro read_tick
    rdtsc
    shl rdx, 0x20
    or rax, rdx
.endm

# rdi = the frame. Uses rax.
.macro set_top
    mov [rsi + ${Thread.top}], rdi
.if ${throttles}
    mov rax, [rdi + ${Frame.sp}]
    sub rax, 0x8
    mov [rsi + ${Thread.guard_sp}], rax
    mov rax, [rdi + ${Frame.node}]
    mov rax, [rax + ${Node.function}]
    mov [rsi + ${Thread.guard_function}], rax
.endif
.endm

# Uses rax.
.macro take_off cost
    mov rax, [rsi + \cost]
    add [rsi + ${Thread.overhead}], rax
.endm

# The running line gets the time up to rax. Uses rdx and rbx.
.macro charge_line
    mov rdx, rax
    sub rdx, [rsi + ${Thread.last}]
    mov rbx, [rsi + ${Thread.line}]
    add [rsi + rbx + ${LineSlots.ticks}], rdx
    add qword ptr [rsi + rbx + ${LineSlots.intervals}], 0x1
.endm

# ecx = the function's slot.
.globl on_enter
.p2align 5
.skip 0x18 # Skylake does not cache a branch on a 32-byte boundary; a test tells when the padding is stale
on_enter:
    save_few
    save_rest
    open_thread enter_slowly
.if ${throttles}
    cmp qword ptr [rsi + rcx + ${FunctionSlots.site_mask}], 0x0
    jne enter_is_done
    sub qword ptr [rsi + rcx + ${FunctionSlots.pace}], 0x1
    js enter_slowly
.endif
    mov [rsi + ${Thread.gate}], rsp
    mov rdi, [rsi + ${Thread.top}]
    cmp rdi, [rsi + ${Thread.last_frame}]
    jae enter_gives_up
    read_tick # first, so that the search overlaps it
    mov [rdi + ${Frame} + ${Frame.entered}], rax
    lea rdx, [rsp + ALL]
    mov rbx, [rdx]
    mov [rdi + ${Frame} + ${Frame.sp}], rdx
    mov [rdi + ${Frame} + ${Frame.return_address}], rbx
    cmp rdx, [rdi + ${Frame.sp}]
    jae enter_by_tail_call
enter_at_site:
    mov rdx, [rdi + ${Frame.node}]
    mov rdx, [rdx + ${Node.context}]
    lea eax, [rdx + rbx]
    add eax, ecx
    imul eax, eax, 0x61c88647
    shr eax, 0xa
    and eax, [rsi + ${Thread.bucket_mask}]
    add rax, [rsi + ${Thread.buckets}]
    mov rax, [rax]
enter_compares:
    test rax, rax
    jz enter_gives_up
    cmp rbx, [rax + ${Node.site}]
    jne enter_tries_next
    mov qword ptr [rdi + ${Frame} + ${Frame.tail_site}], 0x0 # placed here so that it, and no branch, spans a 32-byte boundary
    cmp rdx, [rax + ${Node.parent}]
    jne enter_tries_next
    cmp rcx, [rax + ${Node.function}]
    jne enter_tries_next
    test byte ptr [rax + ${Node.flags}], ${FROM_OUTSIDE}
    jnz enter_from_outside
enter_opens_frame:
    add rdi, ${Frame}
    mov [rdi + ${Frame.node}], rax
    add qword ptr [rax + ${Node.calls}], 0x1
    add qword ptr [rax + ${Node.active}], 0x1
    mov rax, [rax + ${Node.record}]
    add qword ptr [rax + ${Record.active}], 0x1
    mov rax, [rdi + ${Frame.entered}]
    mov rdx, [rsi + ${Thread.overhead}]
    sub rax, rdx
    add rdx, [rsi + ${Thread.enter_cost}]
    mov [rsi + ${Thread.overhead}], rdx
    mov [rdi + ${Frame.start}], rax
.if ${lines}
    charge_line
    mov [rdi + ${Frame.line}], rbx
    add qword ptr [rsi + rbx + ${LineSlots.active}], 0x1
    add ecx, ${FunctionSlots.first_line}
    mov [rsi + ${Thread.line}], rcx
.endif
    mov [rsi + ${Thread.last}], rax
    set_top
.if ${lines}
    mov rdx, [rsi + ${Thread.overhead}]
.endif
    cmp rdx, [rsi + ${Thread.calibrate_at}]
    jge calibration_is_due
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
enter_is_done:
    restore_all

calibration_is_due:
    pop rbx
    pop rdi
calibration_is_due_at_line:
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_SLOW}
    restore_few

enter_tries_next:
    mov rax, [rax + ${Node.next}]
    jmp enter_compares

# The top frame is alive if its return address is still in place. Only the thread's own stack is safe to read.
enter_from_outside:
    mov rbx, [rdi + ${Frame.return_address}]
    test rbx, rbx
    jz enter_opens_frame
    cmp rsp, [rsi + ${Thread.stack_low}]
    jb enter_gives_up
    mov rdx, [rdi + ${Frame.sp}]
    cmp rdx, [rsi + ${Thread.stack_high}]
    jae enter_gives_up
.if ${has_teb}
    .byte 0x65, 0x48, 0x3b, 0x14, 0x25, 0x8, 0x0, 0x0, 0x0 # cmp rdx, gs:[StackBase]: see is_mapped_stack
    jae enter_gives_up
.endif
    inc rdx
    and rdx, -0x2
    cmp rbx, [rdx]
    je enter_opens_frame
    jmp enter_gives_up

enter_by_tail_call:
    jne enter_gives_up
    cmp rbx, [rdi + ${Frame.return_address}]
    jne enter_gives_up
    mov rbx, [rdi + ${Frame.tail_site}]
    test rbx, rbx
    jz enter_gives_up
    mov rax, rdi
enter_searches_chain:
    mov rdx, [rax + ${Frame.node}]
    cmp rcx, [rdx + ${Node.function}]
    je enter_gives_up
    sub rax, ${Frame}
    mov rdx, [rax + ${Frame.sp}]
    cmp rdx, [rdi + ${Frame.sp}]
    je enter_searches_chain
    ja enter_at_site
enter_gives_up:
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
enter_slowly:
    mov eax, ${OP_ENTER}
    jmp slowly

# A guard comes here also from a stack that lies above the top frame's. Unless a resting function has that frame, or
# is the end of its tail calls, it has none. ecx = the function's slot.
.globl on_guarded_exit
.p2align 4
on_guarded_exit:
    save_few
    load_block
    cmp dword ptr [rsi + rcx + ${FunctionSlots.site_mask}], 0x0
    je exit_has_saved_few
    mov rax, [rsi + ${Thread.top}]
    lea rdx, [rsp + FEW - 0x1]
    cmp rdx, [rax + ${Frame.sp}]
    jbe exit_has_saved_few
    mov rax, [rax + ${Frame.node}]
    cmp rcx, [rax + ${Node.function}]
    je exit_has_saved_few
    take_off ${Thread.return_cost}
    restore_few

.globl on_exit
.p2align 5
.skip 0x1a
on_exit:
    save_few
exit_has_saved_few:
    save_rest
    open_thread exit_slowly
    mov [rsi + ${Thread.gate}], rsp
    mov rdi, [rsi + ${Thread.top}]
    lea rcx, [rsp + ALL]
    cmp rcx, [rdi + ${Frame.sp}]
    jne exit_gives_up_at_rcx
exit_from_top:
    read_tick
    sub rax, [rsi + ${Thread.overhead}]
.if ${lines}
    charge_line
.endif
    mov [rsi + ${Thread.last}], rax
exit_closes_frame:
    mov rbx, [rdi + ${Frame.node}]
    mov rdx, [rbx + ${Node.record}]
    xor ecx, ecx
    sub rax, [rdi + ${Frame.start}]
    cmovns rcx, rax
    sub rcx, [rdx + ${Record.shortest}]
    cmp rcx, [rdx + ${Record.span}]
    jae exit_sets_a_record
    add rcx, [rdx + ${Record.shortest}]
exit_adds:
    add [rbx + ${Node.inclusive}], rax
    sub qword ptr [rbx + ${Node.active}], 0x1
    jnz exit_within_node
    add [rbx + ${Node.total}], rax
exit_within_node:
    sub qword ptr [rdx + ${Record.active}], 0x1
    jnz exit_within_function
    add [rdx + ${Record.total}], rax
exit_within_function:
.if ${lines}
    mov rbx, [rdi + ${Frame.line}]
    mov [rsi + ${Thread.line}], rbx
    sub qword ptr [rsi + rbx + ${LineSlots.active}], 0x1
    jnz exit_within_line
    add [rsi + rbx + ${LineSlots.called}], rax
exit_within_line:
.endif
    mov rdx, [rdx + ${Record.histogram}]
    mov rax, rcx
    or rcx, 0x8
    bsr rcx, rcx
    sub ecx, 0x3
    shr rax, cl
    lea rax, [rax + rcx * 8]
    add qword ptr [rdx + rax * 8], 0x1
    mov rcx, [rdi + ${Frame.sp}]
    sub rdi, ${Frame}
    set_top
    cmp rcx, [rdi + ${Frame.sp}]
    jae exit_from_tail_caller
    take_off ${Thread.exit_cost}
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
    restore_all

exit_from_tail_caller:
    mov rax, [rsi + ${Thread.last}]
    je exit_closes_frame
    jmp exit_gives_up_at_rcx

# A new shortest call is noted here, since the C code would measure it as longer.
exit_sets_a_record:
    cmp qword ptr [rdx + ${Record.span}], 0x0
    je exit_gives_up
    test rcx, rcx
    jns exit_gives_up
    sub [rdx + ${Record.span}], rcx
    add rcx, [rdx + ${Record.shortest}]
    mov [rdx + ${Record.shortest}], rcx
    jmp exit_adds

exit_gives_up:
    mov rcx, [rdi + ${Frame.sp}]
exit_gives_up_at_rcx:
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
    mov rdx, rcx
    mov eax, ${OP_EXIT}
    jmp slowly_at_rdx
exit_slowly:
    mov eax, ${OP_EXIT}
    jmp slowly

# After a call that may have left frames open. ecx = the function's slot, or 0 in an unhooked caller.
.globl on_return
.p2align 4
on_return:
    save_few
    load_block
    test rsi, rsi
    jz return_is_unusual
    mov rax, [rsi + ${Thread.top}]
    lea rdx, [rsp + FEW - 0x1]
    cmp rdx, [rax + ${Frame.sp}]
    ja return_is_unusual
    mov rax, [rax + ${Frame.node}]
    cmp rcx, [rax + ${Node.function}]
    jne return_to_other_function
return_is_done:
    take_off ${Thread.return_cost}
    restore_few
return_to_other_function:
    test ecx, ecx
    jz return_is_done
return_is_unusual:
    save_rest
    open_thread return_slowly
    mov [rsi + ${Thread.gate}], rsp
    mov rdi, [rsi + ${Thread.top}]
    lea rdx, [rsp + ALL - 0x8]
    cmp rdx, [rdi + ${Frame.sp}]
    jne return_gives_up
    cmp qword ptr [rdi + ${Frame.tail_site}], 0x0
    jne exit_from_top
return_gives_up:
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
return_slowly:
    mov eax, ${OP_RETURNED}
    jmp slowly

# Before a jump to a hooked function. ecx = the offset in the module of the jump's end.
.globl on_tail_call
.p2align 4
on_tail_call:
    save_few
    load_block
    test rsi, rsi
    jz tail_call_is_done
    take_off ${Thread.return_cost}
    movabs rax, ${module_address}
    add rax, rcx
    mov rsi, [rsi + ${Thread.top}]
    mov [rsi + ${Frame.tail_site}], rax
tail_call_is_done:
    restore_few

# Before any other jump out of the function. ecx = the offset in the module of the jump's end.
.globl on_tail_out
.p2align 4
on_tail_out:
    save_few
    save_rest
    movabs rax, ${module_address}
    add rcx, rax
    open_thread tail_out_slowly
    mov [rsi + ${Thread.gate}], rsp
    mov rdi, [rsi + ${Thread.top}]
    lea rdx, [rsp + ALL]
    cmp rdx, [rdi + ${Frame.sp}]
    jne tail_out_gives_up
    mov rax, rdi
tail_out_searches_chain:
    mov rbx, [rax + ${Frame.node}]
    sub rax, ${Frame}
    cmp rdx, [rax + ${Frame.sp}]
    je tail_out_searches_chain
    ja tail_out_gives_up
    test byte ptr [rbx + ${Node.flags}], ${RETURN_WATCHED}
    jz tail_out_is_cut
    mov [rdi + ${Frame.tail_site}], rcx
    take_off ${Thread.return_cost}
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
    restore_all
tail_out_is_cut:
    mov rax, [rdi + ${Frame.node}]
    mov rax, [rax + ${Node.record}]
    mov qword ptr [rax + ${Record.cut}], 0x1
    mov rax, [rbx + ${Node.record}]
    mov qword ptr [rax + ${Record.cut}], 0x1
    jmp exit_from_top
tail_out_gives_up:
    mov qword ptr [rsi + ${Thread.gate}], ${GATE_OPEN}
tail_out_slowly:
    mov eax, ${OP_TAIL_OUT}
    jmp slowly

# ecx = the line's slot. It needs no gate: a signal in the middle only moves time between two lines.
.globl on_line
.p2align 5
on_line:
    save_few
    open_thread line_slowly
.if ${throttles}
    sub qword ptr [rsi + rcx + ${LineSlots.pace}], 0x1
    js line_slowly
.endif
    read_tick
    sub rax, [rsi + ${Thread.overhead}]
    mov rdx, rax
    sub rax, [rsi + ${Thread.last}]
    mov [rsi + ${Thread.last}], rdx
    mov rdx, [rsi + ${Thread.line}]
    mov [rsi + ${Thread.line}], rcx
    add [rsi + rdx + ${LineSlots.ticks}], rax
    add qword ptr [rsi + rdx + ${LineSlots.intervals}], 0x1
    mov rdx, [rsi + ${Thread.overhead}]
    add rdx, [rsi + ${Thread.line_cost}]
    mov [rsi + ${Thread.overhead}], rdx
    cmp rdx, [rsi + ${Thread.calibrate_at}]
    jge calibration_is_due_at_line
    restore_few
line_slowly:
    save_rest
    mov eax, ${OP_LINE}
    jmp slowly

# Counts a call at its site, where the entry probe could not. ecx = the function's slot, and the probe has first
# pushed the function's address. It needs no gate, since it only adds to a count that is there.
.globl on_count
.p2align 4
on_count:
    save_few
    save_rest
    load_block
    test rsi, rsi
    jz count_slowly
    mov rdi, [rsi + rcx + ${FunctionSlots.sites}]
    test rdi, rdi
    jz count_slowly
    mov rbx, [rsp + ALL + 0x8]
    mov rax, [rsp + ALL]
    cmp rax, [rsi + ${Thread.tail_target}]
    cmove rbx, [rsi + ${Thread.tail_site}]
    imul eax, ebx, ${SiteCount}
count_compares:
    and eax, [rdi + ${SiteTable.mask}]
    mov rdx, [rdi + rax + ${SiteTable}]
    add eax, ${SiteCount}
    test rdx, rdx
    jz count_slowly
    cmp rdx, rbx
    jne count_tries_next
    add qword ptr [rdi + rax + ${SiteTable} - ${SiteCount} + ${SiteCount.calls}], 0x1
    mov qword ptr [rsi + ${Thread.tail_target}], 0x0
    take_off ${Thread.return_cost}
    restore_all
count_tries_next:
    sub qword ptr [rdi + ${SiteTable.patience}], 0x1
    jns count_compares
count_slowly:
    mov eax, ${OP_COUNT}
    jmp slowly

# Before a jump that may lead to a hooked function, where calls are counted by site. ecx = the offset in the module of
# the jump's end, and the probe has first pushed its target.
.globl on_jump
.p2align 4
on_jump:
    save_few
    load_block
    test rsi, rsi
    jz jump_is_done
    take_off ${Thread.return_cost}
    movabs rax, ${module_address}
    add rax, rcx
    mov [rsi + ${Thread.tail_site}], rax
    mov rax, [rsp + FEW]
    mov [rsi + ${Thread.tail_target}], rax
jump_is_done:
    restore_few

# At a landing pad. ecx as for on_return.
.globl on_catch
on_catch:
    save_few
    save_rest
    mov eax, ${OP_CAUGHT}
    jmp slowly

# At another piece of the running function. ecx = the function's slot.
.globl on_continue
on_continue:
    save_few
    save_rest
    mov eax, ${OP_CONTINUE}
    jmp slowly

# At a direct entry that the program has patched. ecx = the function's slot.
.globl on_diverted
on_diverted:
    save_few
    save_rest
    mov eax, ${OP_DIVERTED}
    jmp slowly

# ecx = an operation that takes no argument.
.globl on_request
on_request:
    save_few
    save_rest
    mov eax, ecx

# eax = the operation, rcx = its argument. Serves C compiled for either calling convention.
slowly:
    lea rdx, [rsp + ALL]
slowly_at_rdx:
    push rbp
    mov rbp, rsp
    push r8
    push r9
    push r10
    push r11
    ${load_thread.rsi}
    test rsi, rsi
    jz slowly_has_stack
    mov rdi, rsp
    sub rdi, [rsi + ${Thread.stack_low}]
    cmp rdi, 0x1000
    jae slowly_has_stack
    mov rsp, [rsi + ${Thread.reserve_stack}]
slowly_has_stack:
    and rsp, -0x10
    sub rsp, 0x20 + ${Request}
    lea rdi, [rsp + 0x20]
    mov [rdi + ${Request.operation}], rax
    mov [rdi + ${Request.argument}], rcx
    mov qword ptr [rdi + ${Request.is_calibration}], ${calibrates}
    mov [rdi + ${Request.sp}], rdx
    movabs rax, ${process_address}
    mov [rdi + ${Request.process}], rax
    mov rcx, rdi
    movabs rax, ${dispatch_address}
    call rax
    lea rsp, [rbp - 0x20]
    pop r11
    pop r10
    pop r9
    pop r8
    # A leak checker would take the dead copies of these registers for live pointers.
    mov qword ptr [rsp - 0x8], 0x0
    mov qword ptr [rsp - 0x10], 0x0
    mov qword ptr [rsp - 0x18], 0x0
    mov qword ptr [rsp - 0x20], 0x0
    pop rbp
    restore_all

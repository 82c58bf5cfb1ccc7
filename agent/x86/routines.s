# The routines that timed probes call in 32-bit programs, with the contract of x86_64/routines.s, which
# explains each path. Here a time takes two registers, edx:eax, and a counter two additions.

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

.macro save_rest
    push edi
    push ebx
    push ebp
.endm

.macro restore_all
    pop ebp
    pop ebx
    pop edi
    restore_few
.endm

# From esp to the program's own stack pointer.
.set FEW, 0x14 + 0x4 * ${keep_flags}
.set ALL, FEW + 0xc

.macro load_block
    ${load_thread.esi}
.if ${calibrates}
    mov esi, [esi + ${Thread.calibration_block}]
.endif
.endm

# esi = the thread's block, if it has one and the gate is open; the gate is then ours.
.macro take_gate otherwise
    load_block
    test esi, esi
    jz \otherwise
    cmp dword ptr [esi + ${Thread.gate}], ${GATE_OPEN}
    jne \otherwise
    mov [esi + ${Thread.gate}], esp
.endm

.macro open_gate
    mov dword ptr [esi + ${Thread.gate}], ${GATE_OPEN}
.endm

# The next probe goes to the C code if a calibration is due. The low halves are enough to tell. Uses eax.
.macro open_gate_unless_due
    mov eax, [esi + ${Thread.calibrate_at}]
    sub eax, [esi + ${Thread.overhead}]
    shr eax, 0x1f
    mov [esi + ${Thread.gate}], eax
.endm

.macro count base, field
    add dword ptr [\base + \field], 0x1
    adc dword ptr [\base + \field + 0x4], 0x0
.endm

.macro with_time low, high, base, field
    \low eax, [\base + \field]
    \high edx, [\base + \field + 0x4]
.endm

.macro time_into low, high, base, field
    \low [\base + \field], eax
    \high [\base + \field + 0x4], edx
.endm

# edi = the frame. Uses eax.
.macro set_top
    mov [esi + ${Thread.top}], edi
.if ${throttles}
    mov eax, [edi + ${Frame.sp}]
    sub eax, 0x4
    mov [esi + ${Thread.guard_sp}], eax
    mov eax, [edi + ${Frame.node}]
    mov eax, [eax + ${Node.function}]
    mov [esi + ${Thread.guard_function}], eax
.endif
.endm

.macro take_off cost
    with_time mov, mov, esi, \cost
    time_into add, adc, esi, ${Thread.overhead}
.endm

# The tick in edx:eax becomes the thread's latest time. With lines, the running one, then in ebx, gets the
# time up to it. Uses ebp.
.macro advance
    with_time sub, sbb, esi, ${Thread.overhead}
.if ${lines}
    mov ebp, eax
    sub ebp, [esi + ${Thread.last}]
    mov [esi + ${Thread.last}], eax
    mov eax, edx
    sbb eax, [esi + ${Thread.last} + 0x4]
    mov [esi + ${Thread.last} + 0x4], edx
    mov ebx, [esi + ${Thread.line}]
    add [esi + ebx + ${LineSlots.ticks}], ebp
    adc [esi + ebx + ${LineSlots.ticks} + 0x4], eax
    add dword ptr [esi + ebx + ${LineSlots.intervals}], 0x1
    adc dword ptr [esi + ebx + ${LineSlots.intervals} + 0x4], 0x0
    mov eax, [esi + ${Thread.last}]
.else
    time_into mov, mov, esi, ${Thread.last}
.endif
.endm

.globl on_enter
.p2align 4
on_enter:
    save_few
    save_rest
    take_gate enter_slowly
.if ${throttles}
    cmp dword ptr [esi + ecx + ${FunctionSlots.site_mask}], 0x0
    jne enter_is_done
    sub dword ptr [esi + ecx + ${FunctionSlots.pace}], 0x1
    js enter_gives_up
.endif
    mov edi, [esi + ${Thread.top}]
    cmp edi, [esi + ${Thread.last_frame}]
    jae enter_gives_up
    lea edx, [esp + ALL]
    mov ebx, [edx]
    mov [edi + ${Frame} + ${Frame.sp}], edx
    mov [edi + ${Frame} + ${Frame.return_address}], ebx
    cmp edx, [edi + ${Frame.sp}]
    jae enter_by_tail_call
enter_at_site:
    mov edx, [edi + ${Frame.node}]
    mov edx, [edx + ${Node.context}]
    lea eax, [edx + ebx]
    add eax, ecx
    imul eax, eax, 0x61c88647
    shr eax, 0xa
    and eax, [esi + ${Thread.bucket_mask}]
    add eax, [esi + ${Thread.buckets}]
    mov eax, [eax]
enter_compares:
    test eax, eax
    jz enter_gives_up
    cmp ebx, [eax + ${Node.site}]
    jne enter_tries_next
    cmp edx, [eax + ${Node.parent}]
    jne enter_tries_next
    cmp ecx, [eax + ${Node.function}]
    jne enter_tries_next
    test byte ptr [eax + ${Node.flags}], ${FROM_OUTSIDE}
    jnz enter_from_outside
enter_opens_frame:
    add edi, ${Frame}
    mov [edi + ${Frame.node}], eax
    mov dword ptr [edi + ${Frame.tail_site}], 0x0
    count eax, ${Node.calls}
    inc dword ptr [eax + ${Node.active}]
    mov eax, [eax + ${Node.record}]
    inc dword ptr [eax + ${Record.active}]
    rdtsc
    time_into mov, mov, edi, ${Frame.entered}
    advance
    time_into mov, mov, edi, ${Frame.start}
    take_off ${Thread.enter_cost}
.if ${lines}
    mov [edi + ${Frame.line}], ebx
    inc dword ptr [esi + ebx + ${LineSlots.active}]
    add ecx, ${FunctionSlots.first_line}
    mov [esi + ${Thread.line}], ecx
.endif
    set_top
enter_is_done:
    open_gate_unless_due
    restore_all

enter_tries_next:
    mov eax, [eax + ${Node.next}]
    jmp enter_compares

enter_from_outside:
    mov ebx, [edi + ${Frame.return_address}]
    test ebx, ebx
    jz enter_opens_frame
    cmp esp, [esi + ${Thread.stack_low}]
    jb enter_gives_up
    mov edx, [edi + ${Frame.sp}]
    cmp edx, [esi + ${Thread.stack_high}]
    jae enter_gives_up
.if ${has_teb}
    .byte 0x64, 0x3b, 0x15, 0x4, 0x0, 0x0, 0x0 # cmp edx, fs:[StackBase]
    jae enter_gives_up
.endif
    inc edx
    and edx, -0x2
    cmp ebx, [edx]
    je enter_opens_frame
    jmp enter_gives_up

enter_by_tail_call:
    jne enter_gives_up
    cmp ebx, [edi + ${Frame.return_address}]
    jne enter_gives_up
    mov ebx, [edi + ${Frame.tail_site}]
    test ebx, ebx
    jz enter_gives_up
    mov eax, edi
enter_searches_chain:
    mov edx, [eax + ${Frame.node}]
    cmp ecx, [edx + ${Node.function}]
    je enter_gives_up
    sub eax, ${Frame}
    mov edx, [eax + ${Frame.sp}]
    cmp edx, [edi + ${Frame.sp}]
    je enter_searches_chain
    ja enter_at_site
enter_gives_up:
    open_gate
enter_slowly:
    mov eax, ${OP_ENTER}
    jmp slowly

.globl on_guarded_exit
.p2align 4
on_guarded_exit:
    save_few
    load_block
    cmp dword ptr [esi + ecx + ${FunctionSlots.site_mask}], 0x0
    je exit_has_saved_few
    mov eax, [esi + ${Thread.top}]
    lea edx, [esp + FEW - 0x1]
    cmp edx, [eax + ${Frame.sp}]
    jbe exit_has_saved_few
    mov eax, [eax + ${Frame.node}]
    cmp ecx, [eax + ${Node.function}]
    je exit_has_saved_few
    take_off ${Thread.return_cost}
    restore_few

.globl on_exit
.p2align 4
on_exit:
    save_few
exit_has_saved_few:
    save_rest
    take_gate exit_slowly
    mov edi, [esi + ${Thread.top}]
    lea ecx, [esp + ALL]
    cmp ecx, [edi + ${Frame.sp}]
    jne exit_gives_up_at_ecx
exit_from_top:
    rdtsc
    advance
# Durations of more than 32 bits are left to the C code.
exit_closes_frame:
    mov ebx, [edi + ${Frame.node}]
    mov ebp, [ebx + ${Node.record}]
    cmp dword ptr [ebp + ${Record.shortest} + 0x4], 0x0
    jne exit_gives_up
    xor ecx, ecx
    with_time sub, sbb, edi, ${Frame.start}
    test edx, edx
    jg exit_gives_up
    cmovz ecx, eax
    sub ecx, [ebp + ${Record.shortest}]
    jb exit_sets_a_record
    cmp ecx, [ebp + ${Record.span}]
    jae exit_gives_up
    add ecx, [ebp + ${Record.shortest}]
exit_adds:
    time_into add, adc, ebx, ${Node.inclusive}
    dec dword ptr [ebx + ${Node.active}]
    jnz exit_within_node
    time_into add, adc, ebx, ${Node.total}
exit_within_node:
    dec dword ptr [ebp + ${Record.active}]
    jnz exit_within_function
    time_into add, adc, ebp, ${Record.total}
exit_within_function:
.if ${lines}
    mov ebx, [edi + ${Frame.line}]
    mov [esi + ${Thread.line}], ebx
    add ebx, esi
    dec dword ptr [ebx + ${LineSlots.active}]
    jnz exit_within_line
    time_into add, adc, ebx, ${LineSlots.called}
exit_within_line:
.endif
    mov ebp, [ebp + ${Record.histogram}]
    mov eax, ecx
    or ecx, 0x8
    bsr ecx, ecx
    sub ecx, 0x3
    shr eax, cl
    lea eax, [eax + ecx * 8]
    lea eax, [ebp + eax * 8]
    count eax, ${Histogram.calls}
    mov ecx, [edi + ${Frame.sp}]
    sub edi, ${Frame}
    set_top
    cmp ecx, [edi + ${Frame.sp}]
    jae exit_from_tail_caller
    take_off ${Thread.exit_cost}
    open_gate
    restore_all

exit_from_tail_caller:
    with_time mov, mov, esi, ${Thread.last}
    je exit_closes_frame
    jmp exit_gives_up_at_ecx

exit_sets_a_record:
    cmp dword ptr [ebp + ${Record.span}], 0x0
    je exit_gives_up
    sub [ebp + ${Record.span}], ecx
    sbb dword ptr [ebp + ${Record.span} + 0x4], -0x1
    add ecx, [ebp + ${Record.shortest}]
    mov [ebp + ${Record.shortest}], ecx
    jmp exit_adds

exit_gives_up:
    mov ecx, [edi + ${Frame.sp}]
exit_gives_up_at_ecx:
    open_gate
    mov edx, ecx
    mov eax, ${OP_EXIT}
    jmp slowly_at_edx
exit_slowly:
    mov eax, ${OP_EXIT}
    jmp slowly

.globl on_return
.p2align 4
on_return:
    save_few
    load_block
    test esi, esi
    jz return_is_unusual
    mov eax, [esi + ${Thread.top}]
    lea edx, [esp + FEW - 0x1]
    cmp edx, [eax + ${Frame.sp}]
    ja return_is_unusual
    mov eax, [eax + ${Frame.node}]
    cmp ecx, [eax + ${Node.function}]
    jne return_to_other_function
return_is_done:
    take_off ${Thread.return_cost}
    restore_few
return_to_other_function:
    test ecx, ecx
    jz return_is_done
return_is_unusual:
    save_rest
    take_gate return_slowly
    mov edi, [esi + ${Thread.top}]
    lea edx, [esp + ALL - 0x4]
    cmp edx, [edi + ${Frame.sp}]
    jne return_gives_up
    cmp dword ptr [edi + ${Frame.tail_site}], 0x0
    jne exit_from_top
return_gives_up:
    open_gate
return_slowly:
    mov eax, ${OP_RETURNED}
    jmp slowly

.globl on_tail_call
.p2align 4
on_tail_call:
    save_few
    load_block
    test esi, esi
    jz tail_call_is_done
    take_off ${Thread.return_cost}
    add ecx, ${module_address}
    mov esi, [esi + ${Thread.top}]
    mov [esi + ${Frame.tail_site}], ecx
tail_call_is_done:
    restore_few

.globl on_tail_out
.p2align 4
on_tail_out:
    save_few
    save_rest
    add ecx, ${module_address}
    take_gate tail_out_slowly
    mov edi, [esi + ${Thread.top}]
    lea edx, [esp + ALL]
    cmp edx, [edi + ${Frame.sp}]
    jne tail_out_gives_up
    mov eax, edi
tail_out_searches_chain:
    mov ebx, [eax + ${Frame.node}]
    sub eax, ${Frame}
    cmp edx, [eax + ${Frame.sp}]
    je tail_out_searches_chain
    ja tail_out_gives_up
    test byte ptr [ebx + ${Node.flags}], ${RETURN_WATCHED}
    jz tail_out_is_cut
    mov [edi + ${Frame.tail_site}], ecx
    take_off ${Thread.return_cost}
    open_gate
    restore_all
tail_out_is_cut:
    mov eax, [edi + ${Frame.node}]
    mov eax, [eax + ${Node.record}]
    mov dword ptr [eax + ${Record.cut}], 0x1
    mov eax, [ebx + ${Node.record}]
    mov dword ptr [eax + ${Record.cut}], 0x1
    jmp exit_from_top
tail_out_gives_up:
    open_gate
tail_out_slowly:
    mov eax, ${OP_TAIL_OUT}
    jmp slowly

# It takes the gate, since a signal could come between the halves of a time.
.globl on_line
.p2align 4
on_line:
    save_few
    save_rest
    take_gate line_slowly
.if ${throttles}
    sub dword ptr [esi + ecx + ${LineSlots.pace}], 0x1
    js line_gives_up
.endif
    rdtsc
    advance
    take_off ${Thread.line_cost}
    mov [esi + ${Thread.line}], ecx
    open_gate_unless_due
    restore_all
line_gives_up:
    open_gate
line_slowly:
    mov eax, ${OP_LINE}
    jmp slowly

.globl on_count
.p2align 4
on_count:
    save_few
    save_rest
    load_block
    test esi, esi
    jz count_slowly
    mov edi, [esi + ecx + ${FunctionSlots.sites}]
    test edi, edi
    jz count_slowly
    mov ebx, [esp + ALL + 0x4]
    mov eax, [esp + ALL]
    cmp eax, [esi + ${Thread.tail_target}]
    cmove ebx, [esi + ${Thread.tail_site}]
    imul eax, ebx, ${SiteCount}
count_compares:
    and eax, [edi + ${SiteTable.mask}]
    lea ebp, [edi + eax + ${SiteTable}]
    add eax, ${SiteCount}
    cmp dword ptr [ebp], 0x0
    je count_slowly
    cmp ebx, [ebp]
    jne count_tries_next
    count ebp, ${SiteCount.calls}
    mov dword ptr [esi + ${Thread.tail_target}], 0x0
    take_off ${Thread.return_cost}
    restore_all
count_tries_next:
    sub dword ptr [edi + ${SiteTable.patience}], 0x1
    jns count_compares
count_slowly:
    mov eax, ${OP_COUNT}
    jmp slowly

.globl on_jump
.p2align 4
on_jump:
    save_few
    load_block
    test esi, esi
    jz jump_is_done
    take_off ${Thread.return_cost}
    add ecx, ${module_address}
    mov [esi + ${Thread.tail_site}], ecx
    mov eax, [esp + FEW]
    mov [esi + ${Thread.tail_target}], eax
jump_is_done:
    restore_few

# Windows runs a handler below the frames that the exception has ended, but with its function's own ebp. If
# that leads to a frame of the function, it says which frames are over.
.globl on_catch
.p2align 4
on_catch:
    save_few
    save_rest
    load_block
    test esi, esi
    jz catch_slowly
    mov edi, [esi + ${Thread.top}]
    lea edx, [ebp + 0x4]
catch_searches:
    cmp edi, [esi + ${Thread.frames}]
    jbe catch_slowly
    mov eax, [edi + ${Frame.sp}]
    inc eax
    and eax, -0x2
    cmp eax, edx
    je catch_finds_frame
    lea edi, [edi - ${Frame}]
    jb catch_searches
catch_slowly:
    mov eax, ${OP_CAUGHT}
    jmp slowly
catch_finds_frame:
    mov eax, [edi + ${Frame.node}]
    cmp ecx, [eax + ${Node.function}]
    jne catch_slowly
    mov edx, ebp
    mov eax, ${OP_CAUGHT}
    cmp edi, [esi + ${Thread.top}]
    jne slowly_at_edx
    take_off ${Thread.return_cost}
    restore_all

.globl on_continue
on_continue:
    save_few
    save_rest
    mov eax, ${OP_CONTINUE}
    jmp slowly

.globl on_diverted
on_diverted:
    save_few
    save_rest
    mov eax, ${OP_DIVERTED}
    jmp slowly

.globl on_request
on_request:
    save_few
    save_rest
    mov eax, ecx

# eax = the operation, ecx = its argument.
slowly:
    lea edx, [esp + ALL]
slowly_at_edx:
    mov ebp, esp
    ${load_thread.esi}
    test esi, esi
    jz slowly_has_stack
    mov edi, esp
    sub edi, [esi + ${Thread.stack_low}]
    cmp edi, 0x1000
    jae slowly_has_stack
    mov esp, [esi + ${Thread.reserve_stack}]
slowly_has_stack:
    and esp, -0x10
    sub esp, 0x10 + ${Request}
    lea esi, [esp + 0x10]
    mov [esi + ${Request.operation}], eax
    mov [esi + ${Request.argument}], ecx
    mov dword ptr [esi + ${Request.is_calibration}], ${calibrates}
    mov [esi + ${Request.sp}], edx
    mov dword ptr [esi + ${Request.process}], ${process_address}
    mov [esp], esi
    mov eax, ${dispatch_address}
    call eax
    mov esp, ebp
    restore_all

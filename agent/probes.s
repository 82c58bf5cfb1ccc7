# The pieces of code that go into clones, for both word sizes. A line "== name" begins each.
# ${r} is the register that a piece may use; ${ax}, ${cx} and ${sp} have the size of a word.

== skip_red_zone
    lea ${sp}, [${sp} - 0x80]

== unskip_red_zone
    lea ${sp}, [${sp} + 0x80]

== spill
    push ${r}

== unspill
    pop ${r}

# Much quicker than pushf and popf.
== flags_to_ax
    lahf
    seto al

== flags_from_ax
    add al, 0x7f
    sahf

# Changes the flags on some targets.
== load_thread
    ${load_thread.r}

== test_thread
    test ${r}, ${r}

# r = the thread's block. No signal can come between the reading and the writing of a word.
== count
.if ${wide}
    add qword ptr [${r} + ${slot}], 0x1
.else
    add dword ptr [${r} + ${slot}], 0x1
    adc dword ptr [${r} + ${slot_high}], 0x0
.endif

== count_several
.if ${wide}
    add qword ptr [${r} + ${slot}], ${amount}
.else
    add dword ptr [${r} + ${slot}], ${amount}
    adc dword ptr [${r} + ${slot_high}], 0x0
.endif

# The parts of an entry's counter, with ax = the thread's block. `value` is how far up the return address lies.
== hash_site
    imul ecx, dword ptr [${sp} + ${value}], ${SiteCount}

== mask_site
    and ecx, [${ax} + ${slot}]

== find_site
    add ${cx}, [${ax} + ${slot}]
    add ${cx}, ${ax}

# Nothing matches after a tail jump, whose site is not the return address.
== compare_site
    mov ${ax}, [${ax} + ${Thread.tail_target}]
    add ${ax}, [${sp} + ${value}]
    cmp ${ax}, [${cx} + ${Thread.no_site}]

# A call through a pointer counts its target in the same way. Functions are aligned, so higher bits are mixed into
# the lowest. recorder/readout/site_counts.py undoes that.
== mix_target
    mov ${cx}, [${sp} + ${value}]
    shr ${cx}, 0x4
    xor [${sp} + ${value}], ${cx}

== compare_target
    mov ${ax}, [${sp} + ${value}]
    cmp ${ax}, [${cx} + ${Thread.no_site}]

== count_site
    add ${word} ptr [${cx} + ${Thread.no_site} + ${SiteCount.calls}], 0x1
.if ${wide} == 0x0
    adc dword ptr [ecx + ${Thread.no_site} + ${SiteCount.calls} + 0x4], 0x0
.endif

# The tests of a guard, with r = the thread's block.
== test_slot
    cmp dword ptr [${r} + ${slot}], 0x0

== compare_top_function
    cmp ${word} ptr [${r} + ${Thread.guard_function}], ${slot}

# Zero only if that comparison failed and the slot is clear. It takes no jump, and uses up r.
== test_slot_if_unequal
    cmovne ${r}, [${r} + ${slot}]
    test ${r}, ${r}

== test_discard
    cmp dword ptr [${r} + ${Thread.is_discard}], 0x0

# The program's stack pointer against the top frame's, when at most a word is pushed.
== compare_top_frame
    cmp ${sp}, [${r} + ${Thread.guard_sp}]

# The same, when `value` more bytes are.
== compare_top_frame_from_below
    mov ${r}, [${r} + ${Thread.guard_sp}]
    sub ${r}, ${value}
    cmp ${sp}, ${r}

== pass_slot
    push ${cx}
    mov ecx, ${slot}

== pass_value
    push ${cx}
    mov ecx, ${value}

# Pushes the word at `place` as a call would. The real call keeps the processor's return stack in step.
== push_return_address
    call return_address_pushed
return_address_pushed:
    push ${ax}
    mov ${ax}, [${place}]
    mov [${sp} + ${word_size}], ${ax}
    pop ${ax}

# Spills cx, and makes it the word that was on top of the stack plus `value`. Keeps the flags.
== compare_pushed
    push ${cx}
    mov ${cx}, [${sp} + ${word_size}]
    lea ${cx}, [${cx} + ${value}]

# The parts of an indirect jump.
== push_flags
    ${pushf}

== pop_flags
    ${popf}

== drop_word
    lea ${sp}, [${sp} + ${word_size}]

== load_word
    mov ${r}, [${place}]

== add_word
    add ${r}, [${place}]

== subtract_word
    sub ${r}, [${place}]

== add_value
    add ${r}, ${value}

== compare_with
    cmp ${r}, ${value}

# r = an index into the table of pointers whose address is at `place`.
== jump_through_table
    shl ${r}, 0x2 + ${wide}
    add ${r}, [${place}]
    jmp ${word} ptr [${r}]

# Undoes that.
== back_to_index
    sub ${r}, [${place}]
    shr ${r}, 0x2 + ${wide}

# cx = an index into the table of offsets whose address is at `place`, and then its entry, which is tested.
== read_offset
    shl ${cx}, 0x2
    add ${cx}, [${place}]
    mov ecx, [${cx}]
    test ecx, ecx

# Goes to cx with every register restored, for a target that has no code of ours to restore them.
== jump_and_unspill
    xchg [${sp}], ${cx}
    ret

# The same where hardware checks every return.
== unspill_and_jump
    xchg [${sp}], ${cx}
    lea ${sp}, [${sp} + ${word_size}]
    jmp ${word} ptr [${sp} - ${word_size}]

== jump_and_unspill_over_red_zone
    xchg [${sp}], ${cx}
    ret 0x80

# If the word beneath the top of the stack equals r, the word at `place` takes its place. Uses up r and the flags.
== replace_pushed
    cmp ${r}, [${sp} + ${word_size}]
    mov ${r}, [${sp} + ${word_size}]
    cmove ${r}, [${place}]
    mov [${sp} + ${word_size}], ${r}

== push_word
    push ${word} ptr [${place}]

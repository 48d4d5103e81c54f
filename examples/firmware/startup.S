// What C++ cannot say of a Cortex-M4F: its vectors, its first instructions, and a call to the host.
  .syntax unified
  .thumb

  .section .vectors, "a"
  .word stack_end, reset
  .rept 14
  .word on_fault
  .endr

  .text
  .global reset
  .thumb_func
reset:
  ldr r0, =0xE000ED88  // Turns the floating-point unit on.
  ldr r1, =0x00F00000
  str r1, [r0]
  dsb
  isb
  ldr r0, =stack_begin  // Fills the stack with its own addresses, to find later how deep it went.
1:
  str r0, [r0]
  adds r0, #4
  cmp sp, r0
  bne 1b
  b start

  .global semihost
  .thumb_func
semihost:
  bkpt 0xAB
  bx lr

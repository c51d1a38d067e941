// Sequences like that of the Cortex-A53's erratum 843419, each at the end of a page of its own.
  .macro at offset
  .balign 4096
  .space \offset
  .endm

  .text
  .space 0x120
number:
  .quad 1, 2

// These four are at risk.
  at 0xff8
  adrp x8, number
  ldr q0, [x1]
  ldr q1, [x8, :lo12:number]

  at 0xffc
  adrp x9, number
  stp x2, x3, [sp]
  ldr s1, [x9, :lo12:number]

  at 0xff8
  adrp x10, number
  str q0, [x1, x2]
  fadd v0.4s, v0.4s, v1.4s
  ldr x3, [x10, :lo12:number]

  at 0xffc
  adrp x0, number
  ldr x2, [x1], #8
  ldr d1, [x0, :lo12:number]
  ldr d2, [x0, :lo12:number]

// Too early in the page.
  at 0xff4
  adrp x8, number
  ldr q0, [x1]
  ldr q1, [x8, :lo12:number]

// No access comes second.
  at 0xff8
  adrp x8, number
  add x1, x1, #1
  ldr q1, [x8, :lo12:number]

// The later accesses have another base.
  at 0xffc
  adrp x8, number
  ldr q0, [x1]
  ldr q1, [x2]
  ldr q2, [x3]

// The code ends too soon.
  at 0xff8
  adrp x8, number
  ldr q0, [x1]

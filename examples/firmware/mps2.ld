/* QEMU's mps2-an386, a Cortex-M4. Its first memory and its PSRAM stand for flash. */
MEMORY {
  CODE (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
  CONSTANTS (r) : ORIGIN = 0x21000000, LENGTH = 16M
}
ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE
  .init_array : ALIGN(4) {
    constructors_begin = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    constructors_end = .;
  } > CODE
  .rodata : { *(.rodata*) } > CONSTANTS
  .data : ALIGN(4) { data_begin = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > CODE
  data_in_flash = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) { bss_begin = .; *(.bss* COMMON) . = ALIGN(4); bss_end = .; } > RAM
}

/* The stack lies in no section. */
stack_end = ORIGIN(RAM) + LENGTH(RAM);
stack_begin = stack_end - 64K;
ASSERT(bss_end <= stack_begin, "the data does not fit in the board's RAM")

/* Merges the runner's thousands of one-function sections, so that linking a model has only a few to place. */
SECTIONS {
  .text 0 : { *(.text .text.*) }
  .rodata 0 : { *(.rodata .rodata.*) }
  .eh_frame 0 : { KEEP(*(.eh_frame)) }
  .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
  .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
  .data 0 : { *(.data .data.*) }
  .bss 0 : { *(.bss .bss.*) }
  .init_array 0 : { KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array)) }
  /DISCARD/ : { *(.comment .llvm_addrsig .note.stapsdt .stapsdt.base) }
}

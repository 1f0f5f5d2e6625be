MEMORY {
    flash (rx)  : ORIGIN = 0,          LENGTH = 240K
    storage (r) : ORIGIN = 240K,       LENGTH = 16K
    ram (rw)    : ORIGIN = 0x20000000, LENGTH = 16K
}
ENTRY(on_reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > flash
    /* The stack lies lowest, so that an overflow faults and corrupts nothing. */
    .stack (NOLOAD) : { . += 4K; stack_top = .; } > ram
    .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
    .bss (NOLOAD) : { *(.bss*) bss_end = .; } > ram
    /DISCARD/ : { *(.ARM.exidx*) }
    data_source = LOADADDR(.data);
    storage_start = ORIGIN(storage);
}

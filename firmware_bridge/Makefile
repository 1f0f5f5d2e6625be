# make uno | microbit                 builds BUILD/BOARD.elf and BUILD/BOARD.hex
# make upload-uno PORT=/dev/ttyACM0
# make upload-microbit DRIVE=/media/$USER/MICROBIT
BUILD ?= build
PORT ?= /dev/ttyACM0
DRIVE ?= /media/$(USER)/MICROBIT
STANDALONE ?= 1

KERNEL := ../csrc/core
BRIDGE := core/main.c core/bridge.c core/image.c core/modbus.c core/registers.c
CONTROL := $(filter-out $(BRIDGE),$(wildcard core/*.c)) $(wildcard $(KERNEL)/*.c)
HEADERS := $(wildcard core/*.h $(KERNEL)/*.h $(KERNEL)/*.inc)
FLAGS := -std=c99 -Os -Wall -Wextra -Werror -ffunction-sections -fdata-sections -Wl,--gc-sections -Icore -I$(KERNEL)

.PHONY: all uno microbit upload-uno upload-microbit
all: uno microbit
uno: $(BUILD)/uno.hex
microbit: $(BUILD)/microbit.hex

$(BUILD)/uno.hex: boards/uno.c $(BRIDGE) $(HEADERS) | $(BUILD)
	avr-gcc -mmcu=atmega328p $(FLAGS) -std=gnu99 -DSTANDALONE=0 $(filter %.c,$^) -o $(@:.hex=.elf)
	avr-objcopy -O ihex $(@:.hex=.elf) $@
	avr-size $(@:.hex=.elf)

$(BUILD)/microbit.hex: boards/microbit.c boards/microbit.ld $(BRIDGE) $(CONTROL) $(HEADERS) | $(BUILD)
	arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb $(FLAGS) -DSTANDALONE=$(STANDALONE) -nostartfiles \
		--specs=nano.specs -T boards/microbit.ld $(filter %.c,$^) $(EXTRA) -o $(@:.hex=.elf)
	arm-none-eabi-objcopy -O ihex $(@:.hex=.elf) $@
	arm-none-eabi-size $(@:.hex=.elf)

upload-uno: $(BUILD)/uno.hex
	avrdude -p atmega328p -c arduino -P $(PORT) -b 115200 -U flash:w:$<:i

upload-microbit: $(BUILD)/microbit.hex
	cp $< "$(DRIVE)/"

$(BUILD):
	mkdir -p $@

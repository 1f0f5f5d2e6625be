#include "bridge.h"

int main(void) {
    board_start();
    bridge_start();
    for (;;) {
        bridge_poll();
        board_sleep();
    }
}

/* Comes before each file under test. It gathers their variables, so that harness.c can reset them.
 */
#pragma clang section data = "tested_data" bss = "tested_bss"

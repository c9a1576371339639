//go:build release

#include "textflag.h"

#ifdef GOARCH_arm
#define WORD_SIZE 4
#else
#define WORD_SIZE 8
#endif

DATA	·segments+(0*WORD_SIZE)(SB)/WORD_SIZE, $runtime·text(SB)
DATA	·segments+(1*WORD_SIZE)(SB)/WORD_SIZE, $runtime·noptrdata(SB)
DATA	·segments+(2*WORD_SIZE)(SB)/WORD_SIZE, $runtime·end(SB)
GLOBL	·segments(SB), RODATA|NOPTR, $(3*WORD_SIZE)

TEXT ·rawVforkSyscall(SB),NOSPLIT|NOFRAME,$0
	JMP	syscall·rawVforkSyscall(SB)

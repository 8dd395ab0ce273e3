# Like many makefiles, this one ignores the compiler and flags of its environment.
CC = gcc
CFLAGS = -O2 -g -Iinclude

libroster.a: src/roster.o
	$(AR) rcs $@ $^

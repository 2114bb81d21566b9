// Words is a mapper that prints each word of its input in lower case, with 1.
#include <stdio.h>

// Each read and write leaves the sandbox, so they are made few and large.
static char input[1 << 16], output[1 << 16];

int main(void) {
	setvbuf(stdin, input, _IOFBF, sizeof input);
	setvbuf(stdout, output, _IOFBF, sizeof output);
	int in_word = 0;
	for (int c; (c = getchar_unlocked()) != EOF;) {
		int lower = c | 0x20, is_letter = lower >= 'a' && lower <= 'z';
		if (is_letter)
			putchar_unlocked(lower);
		else if (in_word)
			fputs("\t1\n", stdout);
		in_word = is_letter;
	}
	return fflush(stdout) != 0;
}

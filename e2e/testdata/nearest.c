// Nearest is a mapper that does little but compute: for each line it prints which
// of some fixed phrases is the fewest edits away.
#include <stdio.h>

enum { PHRASES = 24, LENGTH = 40 };

static int min(int a, int b) { return a < b ? a : b; }

static int distance(const char *line, const char *phrase) {
	int row[LENGTH + 1];
	for (int j = 0; j <= LENGTH; j++) row[j] = j;
	for (; *line; line++) {
		int diagonal = row[0]++;
		for (int j = 1; j <= LENGTH; j++) {
			int above = row[j];
			row[j] = min(min(above, row[j - 1]) + 1, diagonal + (*line != phrase[j - 1]));
			diagonal = above;
		}
	}
	return row[LENGTH];
}

int main(void) {
	char phrases[PHRASES][LENGTH], line[256];
	unsigned random = 1;
	for (int i = 0; i < PHRASES; i++)
		for (int j = 0; j < LENGTH; j++) phrases[i][j] = "etaoinshrd "[((random = random * 1664525 + 1013904223) >> 16) % 11];
	while (fgets(line, sizeof line, stdin)) {
		int best = 0, least = sizeof line;
		for (int i = 0; i < PHRASES; i++) {
			int d = distance(line, phrases[i]);
			if (d < least) best = i, least = d;
		}
		printf("%d\t1\n", best);
	}
	return 0;
}

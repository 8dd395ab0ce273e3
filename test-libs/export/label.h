typedef struct label label;

label *label_new(void);
const char *label_get_name(const label *l);
int label_set_name(label *l, const char *name);
void label_free(label *l);

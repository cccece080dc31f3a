-- The split in which each image was released. It is kept by image, because group ids change as groups merge.
CREATE TABLE assignments (
    image_id INTEGER PRIMARY KEY REFERENCES images,
    split INTEGER NOT NULL             -- 0 train, 1 val, 2 test
);
